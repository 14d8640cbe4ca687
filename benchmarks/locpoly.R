# Time KernSmooth::locpoly with linear interpolation. kernels.py runs this.
#
#   Rscript locpoly.R DATA FITTED ROWS BANDWIDTH GRIDSIZE REPEATS
#
# DATA holds x, y and the points to predict at, as doubles. It prints the seconds that each repeat
# took, and writes the predictions to FITTED.

arguments <- commandArgs(trailingOnly = TRUE)
rows <- as.integer(arguments[3])
bandwidth <- as.numeric(arguments[4])
gridsize <- as.integer(arguments[5])
repeats <- as.integer(arguments[6])

data <- matrix(readBin(arguments[1], "double", 3 * rows), rows)
x <- data[, 1]
y <- data[, 2]
queries <- data[, 3]

fit_and_predict <- function() {
  curve <- KernSmooth::locpoly(x, y, degree = 1, bandwidth = bandwidth, gridsize = gridsize)
  approx(curve$x, curve$y, queries, rule = 2, ties = "ordered")$y
}

writeBin(fit_and_predict(), arguments[2])
for (i in seq_len(repeats)) {
  start <- Sys.time()
  fit_and_predict()
  cat(as.numeric(Sys.time() - start, units = "secs"), "\n")
}
