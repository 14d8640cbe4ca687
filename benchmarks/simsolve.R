# The 701 of solving.py by SimDesign's SimSolve. Each fit is scored on one validation sample of
# 25,000 rows, which is drawn once. The search stops when the limits of the share are 0.022 apart,
# which puts those of n about 3% to each side.
suppressMessages(library(SimDesign))
truth <- c(-2.0744, rep(0.55666, 10))
family <- binomial()

draw <- function(n) {
  x <- cbind(1, matrix(rnorm(10 * n), n))
  list(x = x, y = as.numeric(runif(n) < plogis(drop(x %*% truth))))
}

set.seed(1)
test <- draw(25000)

generate <- function(condition, fixed_objects) draw(condition$n)

analyse <- function(condition, dat, fixed_objects) {
  index <- drop(test$x %*% glm.fit(dat$x, dat$y, family = family)$coefficients)
  slope <- glm.fit(cbind(1, index), test$y, start = c(0, 1), family = family)$coefficients[[2]]
  as.numeric(abs(slope - 1) <= 0.15)
}

summarise <- function(condition, results, fixed_objects) mean(unlist(results))

time <- system.time(
  found <- SimSolve(
    createDesign(n = NA), c(100, 5000), 0.8, generate, analyse, summarise,
    predCI.tol = 0.022, maxiter = 200, save = FALSE, verbose = FALSE
  )
)
root <- attr(found, "roots")[[1]]
cat(sprintf(
  "SimSolve: %.0f (%.0f to %.0f), %d fits, %.1f s\n", found$n, root$predCIs_root[1],
  root$predCIs_root[2], as.integer(root$total.replications), time[["user.self"]] + time[["sys.self"]]
))
print(summary(found))
