# DESCRIPTION

Learns what a healthy program's counts look like over time, and tells when they
change. *collect* samples healthy runs, and *train* makes a model of them. Then
*score* judges saved samples, and *watch* a live program. *eval* measures how
well that works on your own data. *returns* needs no model.

This is a signal, not a security boundary. A program that wants to look healthy
can.

# EXAMPLES

Learn from three healthy runs, and watch a fourth:

```
for i in 1 2 3; do
    perfguard detect collect -o healthy$i.csv -- gzip -kf day$i.log
done
perfguard detect train -o model.json healthy*.csv
perfguard detect watch -m model.json -- gzip -kf day4.log
perfguard report --anomalies
```

# SEE ALSO

*perfguard*(1), *perfguard-audit*(1), *perfguard-report*(1)

_detect.md_ and _return-chains.md_ in _@DOCDIR@_
