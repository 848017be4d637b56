"""The nonparametric maximum likelihood estimate of the prior (Kiefer and Wolfowitz, 1956)."""
