# The first job of outcomes.py as R users run it: glm.fit, and a validation sample of 25,000 rows.
# Rscript validation_sample.R REPLICATIONS
# It prints the seconds of a replication with a new validation sample, and with one that is kept.
# Then it prints each outcome's standard deviation over validation samples, for one fit.
count <- as.integer(commandArgs(trailingOnly = TRUE))
truth <- c(-2.0744, rep(0.55666, 10))
family <- binomial()

draw <- function(n) {
  x <- cbind(1, matrix(rnorm(10 * n), n))
  eta <- plogis(drop(x %*% truth))
  list(x = x, eta = eta, y = as.numeric(runif(n) < eta))
}

fit <- function() with(draw(535), glm.fit(x, y, family = family)$coefficients)

outcomes <- function(coefficients, test) {
  index <- drop(test$x %*% coefficients)
  risk <- plogis(index)
  y <- test$y
  ones <- sum(y)
  c(
    auc = (sum(y[order(index)] * seq_along(y)) / ones - (ones + 1) / 2) / (length(y) - ones),
    brier = mean((y - risk)^2),
    slope = glm.fit(cbind(1, index), y, start = c(0, 1), family = family)$coefficients[[2]],
    intercept = glm.fit(test$x[, 1], y, start = 0, offset = index, family = family)$coefficients,
    l1 = mean(abs(risk - test$eta))
  )
}

seconds <- function(work) sum(system.time(work)[c("user.self", "sys.self")]) / count

set.seed(1)
kept <- draw(25000)
one <- fit()
errors <- apply(replicate(count, outcomes(one, draw(25000))), 1, sd)
cat(
  seconds(replicate(count, outcomes(fit(), draw(25000)))),
  seconds(replicate(count, outcomes(fit(), kept))), errors, "\n"
)
