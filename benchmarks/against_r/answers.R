# R's answers, one line of JSON for each model.
# Usage: Rscript answers.R frame.csv models.tsv
library(splines)
icuSetCollate(locale = "en_US")
options(warn = -1)
paths <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(paths[1], na.strings = "", check.names = FALSE, colClasses = c(digits = "character"))
rows$f <- factor(rows$f, c("low", "mid", "unused", "high"))
rows$o <- ordered(rows$o, c("small", "medium", "large"))
for (name in c("b", "maybe", "event")) rows[[name]] <- as.logical(rows[[name]])
new <- head(rows, 8)
train <- tail(rows, -8)
rownames(train) <- NULL
models <- read.delim(paths[2], quote = "", colClasses = "character")

# Three documented differences are set as options here, and reported where they matter.
# A column that the formula only removes drops no rows.
omit_used <- function(frame) {
  terms <- attr(frame, "terms")
  factors <- attr(terms, "factors")
  removed <- if (length(factors)) which(rowSums(factors) == 0) else seq_along(attr(terms, "variables")[-1])
  used <- setdiff(seq_along(frame), setdiff(removed, c(1, attr(terms, "offset"))))
  keep <- complete.cases(frame[used])
  if (any(keep != complete.cases(frame))) documented <<- c(documented, "removed column")
  if (!any(keep)) stop("no complete row")  # glm would crash R.
  frame[keep, , drop = FALSE]
}
# An ordered column gets indicators.
indicators_for <- function(formula) {
  factors <- attr(terms(formula, data = train), "factors")
  names <- if (length(factors)) intersect(c("o", "factor(o)"), rownames(factors)[rowSums(factors) > 0])
  if (!length(names)) return(NULL)
  documented <<- c(documented, "ordered column")
  sapply(names, function(name) "contr.treatment", simplify = FALSE)
}
# A missing value gives no prediction, even in a column whose coefficient is not estimated.
predicted <- function(fit, data) {
  tryCatch({
    values <- unname(predict(fit, data, type = "response"))
    terms <- delete.response(terms(fit))
    frame <- model.frame(terms, data, na.action = na.pass, xlev = fit$xlevels)
    hidden <- !is.na(values) & !complete.cases(model.matrix(terms, frame))
    if (any(hidden)) documented <<- c(documented, "missing in an aliased column")
    replace(values, hidden, NA)
  }, error = function(e) NULL)
}

numbers <- function(x) {
  paste0("[", paste(ifelse(is.finite(x), sprintf("%.9g", x), "null"), collapse = ","), "]")
}

answer <- function(model) {
  formula <- as.formula(model$formula)
  fit_from <- function(start) eval(bquote(glm(
    formula, binomial(.(model$link)), train, weights = .(if (nzchar(model$weights)) quote(w)),
    na.action = omit_used, contrasts = indicators_for(formula), start = .(start), x = TRUE
  )))
  fit <- fit_from(NULL)
  # A tighter epsilon would also tighten the test for aliased columns, so go on from the estimate.
  for (again in 1:200) {
    start <- replace(coef(fit), is.na(coef(fit)), 0)
    fit <- fit_from(start)
    if (!length(start) || max(abs(coef(fit) - start), 0, na.rm = TRUE) < 1e-8) break
  }
  # glm takes full steps, and from a poor start it can run off to coefficients of 1e14.
  if (any(abs(coef(fit)) > 1e10, na.rm = TRUE)) stop("diverged")
  kept <- as.integer(rownames(fit$x))
  # R computes mean(x), cut(x, 3) and the like afresh on new rows. That shows as a dependence on
  # the other rows of the batch, and then only the fitted rows can be compared.
  alone <- predicted(fit, new)
  among <- predicted(fit, rbind(new, train))
  stable <- !is.null(alone) && isTRUE(all.equal(alone, head(among, 8))) &&
    isTRUE(all.equal(among[8 + kept], unname(fitted(fit))))
  sprintf(
    '{"kept":%s,"matrix":%s,"params":%s,"errors":%s,"fit":%s,"fitted":%s,"new":%s,"documented":[%s]}',
    numbers(c(length(kept), sum(sin(kept)))), numbers(drop(sin(kept) %*% fit$x)),
    numbers(coef(fit)), numbers(sqrt(diag(vcov(fit)))),
    numbers(c(deviance(fit), df.residual(fit), AIC(fit))), numbers(head(fitted(fit), 4)),
    if (stable) numbers(alone) else "null", paste(sprintf('"%s"', unique(documented)), collapse = ",")
  )
}

for (at in seq_len(nrow(models))) {
  documented <- character()
  cat(tryCatch(answer(models[at, ]), error = function(e) "null"), "\n")
}
