# Simulates the inputs in this folder, and writes what other programs make of them.
# Run it here with `Rscript figures.R`. It needs metafor, mixsqp and limma.

set.seed(2027)
n <- 250
units <- data.frame(x = rnorm(n), group = sample(c("a", "b", "c"), n, TRUE), se = rlnorm(n, -0.5, 0.5))
units$y <- rnorm(n, 0.4 * units$x + 0.3 * (units$group == "b") + 0.6 * rt(n, 6), units$se)
units$t <- ceiling(rlnorm(n, 3, 0.7))
rates <- sample(c(0.1, 0.35), n, TRUE)
units$events <- rpois(n, rates * units$t)
units$hits <- rbinom(n, units$t, rates)
units$df <- sample(2:12, n, TRUE)
units$variance <- units$se^2 * rchisq(n, units$df) / units$df
write.csv(units, "simulated.csv", row.names = FALSE, quote = FALSE)
units <- read.csv("simulated.csv")

figures <- list()
methods <- c("fay-herriot" = "PM", reml = "REML", ml = "ML")
for (name in names(methods)) {
  fit <- metafor::rma(y, sei = se, mods = ~ group + x, data = units, method = methods[[name]],
                      control = list(threshold = 1e-13, tol = 1e-13, maxiter = 1000))
  figures[[paste("metafor", name)]] <- c(fit$tau2, coef(fit), metafor::blup(fit)$pred[1:10])
}

# The mean log-likelihood on 300 points over the estimates' range, and how far the optimum can be.
mixture <- function(estimates, density) {
  likelihood <- sapply(seq(min(estimates), max(estimates), length.out = 300), density)
  control <- list(verbose = FALSE, tol.svd = 0, eps = 1e-14, convtol.sqp = 1e-10)
  fitted <- drop(likelihood %*% mixsqp::mixsqp(likelihood, control = control)$x)
  c(mean(log(fitted)), max(colMeans(likelihood / fitted)) - 1)
}
figures[["mixsqp gaussian"]] <- with(units, mixture(y, function(m) dnorm(y, m, se)))
figures[["mixsqp poisson"]] <- with(units, mixture(events / t, function(m) dpois(events, m * t)))
figures[["mixsqp binomial"]] <- with(units, mixture(hits / t, function(m) dbinom(hits, t, m)))

squeezed <- limma::squeezeVar(units$variance, units$df)
figures[["limma"]] <- c(squeezed$df.prior, squeezed$var.prior, squeezed$var.post[1:10])

programs <- c("metafor", "mixsqp", "limma")
versions <- paste(programs, sapply(programs, function(p) format(packageVersion(p))), collapse = ", ")
rows <- sapply(names(figures), function(k) paste(c(k, sprintf("%.14g", figures[[k]])), collapse = ","))
writeLines(c(paste("#", versions), rows), "figures.txt")
