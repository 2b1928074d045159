"""The mixed model that matches a confound check, as an R script that contains no user text."""

import json

import pandas as pd

from helpers.analysis.outcome import Outcome
from helpers.analysis.stepwise import SURPRISAL_COLUMNS, Control

_SCRIPT = """\
# The confound check as a mixed model. Run this with Rscript, or from its own directory.
library(lme4)
library(splines)

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
directory <- if (length(script)) dirname(gsub("~+~", " ", script[1], fixed = TRUE)) else "."
if (!file.exists(file.path(directory, {table}))) directory <- "."
data <- read.delim(file.path(directory, {table}))
{preparation}
# Surprisal is centred but not scaled, so its slopes have the same units as the check's.
for (name in grep("^(prev2?_)?surprisal$", names(data), value = TRUE)) {{
  data[[name]] <- data[[name]] - mean(data[[name]])
}}

# The sum of the coefficients of `terms`, with a 95% Wald interval.
sum_slopes <- function(model, terms) {{
  coefficients <- coef(summary(model))[, 1]
  weights <- as.numeric(names(coefficients) %in% terms)
  covariances <- as.matrix(vcov(model))[names(coefficients), names(coefficients)]
  estimate <- sum(weights * coefficients)
  error <- sqrt(drop(weights %*% covariances %*% weights))
  margin <- qnorm(0.975) * error
  c(estimate = estimate, error = error, low = estimate - margin, high = estimate + margin)
}}

model <- {headline_fit}
effects <- coef(summary(model))
rownames(effects) <- sub(", knots.*[)]", ")", rownames(effects))
print(signif(effects, 4))
slopes <- list(headline = sum_slopes(model, {headline_terms}))
{lags}
cat("\\nSlopes, as in the check:\\n")
print(signif(do.call(rbind, slopes), 4))
{logistic}"""
_LAGS = """
lag_model <- {fit}
{slopes}
"""
_LOGISTIC = """
# The slopes above are changes in probability. This is the headline in log odds.
logistic_model <- {fit}
print(signif(rbind(log_odds = sum_slopes(logistic_model, {terms})), 4))
"""


def has_repeated_measures(data: pd.DataFrame, group: str) -> bool:
    """Return whether the column `group` of `data` has enough rows per level to fit intercepts."""
    return group in data and 1 < data[group].nunique() <= len(data) / 1.5


def build_formula(analysis: pd.DataFrame, controls: list[Control], lags: list[int]) -> str:
    """Return an lme4 formula: `controls`, and the random effects that `analysis` can identify.

    The surprisal at each of `lags` gets a random slope.
    """
    terms = ["outcome ~ surprisal", *map(_format_term, controls)]
    for group in ["participant", "item"]:
        if has_repeated_measures(analysis, group):
            slopes = _find_random_slopes(analysis, group, [SURPRISAL_COLUMNS[lag] for lag in lags])
            terms.append(f"(1 + {' + '.join(slopes)} || {group})" if slopes else f"(1 | {group})")
    has_nested_stimuli = analysis["stimulus"].nunique() > analysis["item"].nunique()
    if has_repeated_measures(analysis, "stimulus") and has_nested_stimuli:
        terms.append("(1 | stimulus)")
    return " +\n    ".join(terms)


def build_script(
    table_filename: str,
    outcome: Outcome,
    headline: tuple[str, list[int]],
    all_lags: tuple[str, list[int]],
) -> str:
    """Return R code that fits a check's models to `table_filename`, and prints their slopes.

    Args:
        table_filename: The file to which `Check.analysis` is saved.
        outcome: The dependent variable. A binary one also gets a logistic model.
        headline: The formula of the headline, and the lags that it sums.
        all_lags: The formula with every available lag, and those lags.
    """
    preparation = ""
    if outcome.trim:
        preparation += f"# The rows are already trimmed to outcomes of {outcome.trim_label}.\n"
    if outcome.transform:
        preparation += "data$outcome <- log(data$raw_outcome)\n"
    (formula, summed_lags), (lag_formula, lags) = headline, all_lags
    lag_code = logistic_code = ""
    if len(lags) > 1:
        slopes = {f"lag_{lag}": [lag] for lag in lags} | {"sum": lags}
        lines = [
            f"slopes${k} <- sum_slopes(lag_model, {_format_lags(v)})" for k, v in slopes.items()
        ]
        fit = "model" if lag_formula == formula else _format_fit(lag_formula)
        lag_code = _LAGS.format(fit=fit, slopes="\n".join(lines))
    if outcome.positive is not None:
        fit = _format_fit(formula, is_logistic=True)
        logistic_code = _LOGISTIC.format(fit=fit, terms=_format_lags(summed_lags))
    return _SCRIPT.format(
        table=json.dumps(table_filename),
        preparation=preparation,
        headline_fit=_format_fit(formula),
        headline_terms=_format_lags(summed_lags),
        lags=lag_code,
        logistic=logistic_code,
    )


def _format_fit(formula: str, is_logistic: bool = False) -> str:
    function = ("g" if is_logistic else "") + ("lmer" if "|" in formula else "lm")
    arguments = "data = data, family = binomial" if is_logistic else "data = data"
    if "|" in formula:  # the default optimiser often stops short with several random slopes
        arguments += f', control = {function}Control(optimizer = "bobyqa")'
    return f"{function}(\n  {formula},\n  {arguments}\n)"


def _format_lags(lags: list[int]) -> str:
    return f"c({', '.join(json.dumps(SURPRISAL_COLUMNS[lag]) for lag in lags)})"


def _find_random_slopes(analysis: pd.DataFrame, group: str, names: list[str]) -> list[str]:
    """Random slopes need 5 levels, over 2 rows per level and 1 per slope, and variation within."""
    distinct_counts = analysis.groupby(group)[names].nunique()
    level_count = len(distinct_counts)
    names = [name for name in names if level_count >= 5 and distinct_counts[name].median() > 1]
    return names[: max((len(analysis) - 1) // level_count - 2, 0)]


def _format_term(control: Control) -> str:
    if control.is_categorical:
        return f"factor({control.name})"
    if control.name in SURPRISAL_COLUMNS:
        return control.name
    if not control.knots:
        return f"scale({control.name})"
    low, *inner, high = (f"{knot:.8g}" for knot in control.knots)
    return f"ns({control.name}, knots = c({', '.join(inner)}), Boundary.knots = c({low}, {high}))"
