# DESCRIPTION

Prints a line for each window of samples, with its score: higher is stranger.
For a window past the model's threshold, it names the events that moved most. A
window with a missing count is not judged.

Each _FILE_ must have been collected as the model's training data was.

# EXAMPLES

List the anomalous windows of a run:

```
perfguard detect score -m model.json --anomalous odd.csv
```

# SEE ALSO

*perfguard-detect*(1), *perfguard-detect-train*(1), *perfguard-detect-watch*(1)

_detect.md_ in _@DOCDIR@_
