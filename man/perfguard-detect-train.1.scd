# DESCRIPTION

Fits a one-class SVM to windows of consecutive healthy samples, and writes it as
JSON. The threshold is set on windows that the SVM never saw, which are whole
runs if there are three or more.

A _FILE_ is from *perfguard detect collect*, from *perf stat -I*, or CSV with a
column for each event. Runs that a column *label* marks as abnormal are left
out.

# EXAMPLES

Train a model that flags one healthy window in 200:

```
perfguard detect train --false-alarms 0.5% -o model.json healthy*.csv
```

# SEE ALSO

*perfguard-detect*(1), *perfguard-detect-collect*(1),
*perfguard-detect-score*(1), *perfguard-detect-eval*(1)

_detect.md_ in _@DOCDIR@_
