# Simulates patients in hospitals, and writes what R's glm makes of them.
# Run it here with `Rscript logit.R`. It needs no package.

set.seed(2027)
hospital <- sample(12, 600, TRUE)
rows <- data.frame(hospital, age = round(rnorm(600, 60 + hospital, 10)), ward = sample(c("a", "b", "c"), 600, TRUE))
rows$died <- rbinom(600, 1, plogis(rnorm(12, -5, 0.5)[hospital] + 0.06 * rows$age + 0.7 * (rows$ward == "b")))
write.csv(rows, "simulated_patients.csv", row.names = FALSE, quote = FALSE)

control <- list(epsilon = 1e-14)
fit <- glm(died ~ age + ward + factor(hospital), binomial, rows, control = control)
rates <- sapply(1:12, function(h) mean(predict(fit, transform(rows, hospital = h), type = "response")))
index <- drop(model.matrix(fit)[, 2:4] %*% coef(fit)[2:4])
common <- glm(died ~ offset(index), binomial, rows, control = control)
figures <- list(coef = coef(fit)[2:4], "std err" = sqrt(diag(vcov(fit)))[2:4], estimate = rates,
                expected = tapply(fitted(common), hospital, sum))
lines <- sapply(names(figures), function(k) paste(c(k, sprintf("%.14g", figures[[k]])), collapse = ","))
writeLines(c(paste("#", R.version.string), lines), "logit.txt")
