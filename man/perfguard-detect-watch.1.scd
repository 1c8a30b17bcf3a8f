# DESCRIPTION

Runs _PROGRAM_, samples it as the model's training data was sampled, and tells
when its counts become abnormal. The model must have been trained on files of
*perfguard detect collect*.

Several anomalous windows in a row make a finding. It is announced and stored as
it arises, with the events that moved and a stack.

# EXAMPLES

Watch a run, and read the findings:

```
perfguard detect watch -m model.json -o watched.db -- gzip -kf day4.log
perfguard report --anomalies watched.db
```

# SEE ALSO

*perfguard-detect*(1), *perfguard-detect-train*(1), *perfguard-report*(1)

_detect.md_ in _@DOCDIR@_
