# The job of throughput.py as an expert would write it in SimDesign: glm.fit on a matrix, one sort
# for all the metrics, and the excess in closed form.
# Rscript simdesign.R N REPLICATIONS BEST_F1 BEST_G_MEAN BEST_BALANCED_ACCURACY BEST_MCC
suppressPackageStartupMessages(library(SimDesign))
arguments <- as.numeric(commandArgs(trailingOnly = TRUE))
best <- arguments[3:6]
prior <- 0.3
family <- binomial()

metrics <- function(tp, fp, positive, negative) {
  tpr <- tp / positive
  tnr <- 1 - fp / negative
  called <- tp + fp
  cbind(
    f1 = 2 * tp / (called + positive),
    g_mean = sqrt(tpr * tnr),
    balanced_accuracy = (tpr + tnr) / 2,
    mcc = (tp * negative - fp * positive) /
      sqrt(called * (positive + negative - called) * positive * negative)
  )
}

generate <- function(condition, fixed_objects) {
  n <- condition$n
  y <- as.numeric(runif(n) < prior)
  x <- matrix(c(rep(1, n), rnorm(5 * n)), n)
  x[, 2] <- x[, 2] + 2 * y - 1
  list(x = x, y = y)
}

analyse <- function(condition, dat, fixed_objects) {
  first <- seq_len(condition$n / 2)
  theta <- glm.fit(dat$x[first, ], dat$y[first], family = family)$coefficients
  index <- drop(dat$x[-first, ] %*% theta)
  ranks <- order(index, decreasing = TRUE)
  tp <- cumsum(dat$y[-first][ranks])
  positive <- tp[length(tp)]
  utility <- metrics(tp, seq_along(tp) - tp, positive, length(tp) - positive)
  cuts <- index[ranks[vapply(1:4, function(k) which.max(utility[, k]), 1L)]]
  spread <- sqrt(sum(theta[-1]^2))
  reached <- metrics(
    prior * pnorm((theta[1] + theta[2] - cuts) / spread),
    (1 - prior) * pnorm((theta[1] - theta[2] - cuts) / spread),
    prior, 1 - prior
  )
  setNames(best - diag(reached), colnames(reached))
}

run <- function(replications) {
  runSimulation(
    createDesign(n = arguments[1]), replications, generate, analyse,
    summarise = function(condition, results, fixed_objects) colMeans(results),
    seed = 1, verbose = FALSE, progress = FALSE, save = FALSE
  )
}

invisible(run(5))
seconds <- sum(system.time(found <- run(arguments[2]))[c("user.self", "sys.self")])
cat(seconds / arguments[2], found$f1, "\n")
