# DESCRIPTION

Trains on some healthy runs, and measures how well the model tells the others
from abnormal ones. It gives the area under the ROC curve with its interval, the
share that is found at few false alarms, and whether the model beats chance and
a threshold on the best single event.

It never splits a run between training and testing. A CSV file may instead label
its own runs, in a column *label*.

# EXAMPLES

Train on two runs, and test on a third and an abnormal one:

```
perfguard detect eval --train healthy1.csv healthy2.csv \\
    --healthy healthy3.csv --abnormal odd.csv
```

# SEE ALSO

*perfguard-detect*(1), *perfguard-detect-train*(1), *perfguard-audit-events*(1)

_detect.md_ in _@DOCDIR@_
