// What the detector found, and how well it does.
/* global Timeline, amount, badge, block, canvasPlot, clock, code, colour, counted, duration, el, facts,
   gradually, legend, note, opening, percent, sentences, table, themedAxis */
/* exported anomaliesPart, evaluationPart */

function moveSentence({ event, value, usual, trust }) {
  const doubt = ["noisy", "dead"].includes(trust) ? `; the audit found it ${trust}` : "";
  return `${event} ${value < usual ? "fell" : "rose"} to ${amount(value)} (usually ${amount(usual)}${doubt})`;
}

function anomalyCard(anomaly) {
  return el("li", el("div.culprit-card.over",
    el("div.what",
      el("h3", `${anomaly.program}, in ${anomaly.culprit || "no known function"}`),
      el("p", anomaly.moved.map(moveSentence).join(", ")),
      note(code((anomaly.stack || []).slice(0, 8).join(" < "))),
      note(`${clock(anomaly.time)} UTC · thread ${anomaly.tid} · ${anomaly.source} counts`)),
    el("div.cost", el("strong", duration(anomaly.elapsed_ms)), note(counted(anomaly.windows, "window")),
      note(`score ${amount(anomaly.score)}, threshold ${amount(anomaly.threshold)}`))));
}

function anomaliesPart(anomalies) {
  if (!anomalies.length) return opening("Anomalies", "No anomalies");
  const list = el("ol.culprits");
  const dots = anomalies.map(it => ({ ...it, time: Date.parse(it.time), elapsed: it.elapsed_ms || 0.001 }));
  const timeline = new Timeline(dots, {
    colourOf: () => "over", describe: dot => dot.moved.map(moveSentence).join(", "),
  });
  return [
    opening("Anomalies", `${counted(anomalies.length, "anomaly", "anomalies")} in counts`,
      note("The longest come first.")),
    list, gradually(list, anomalies.sort((a, b) => b.windows - a.windows), 4, anomalyCard),
    block("Timeline", timeline.element),
  ];
}

// The rate of false alarms is on a logarithmic axis, which has no place for 0.
function rocPlot(...curves) {
  const [model, rival] = curves.map(roc => roc.filter(([falseAlarms]) => falseAlarms > 0));
  const holder = el("div", { role: "img", "aria-label": "Detection against false alarms, as listed below" });
  const rates = model.map(([falseAlarms]) => falseAlarms);
  const line = (variable, dash) => ({ stroke: () => colour(variable), width: 2, dash });
  const values = (plot, ticks) => ticks.map(share => share === null ? null : percent(share));
  canvasPlot(holder, {
    height: 320,
    cursor: { show: false },
    scales: { x: { time: false, distr: 3, range: [rates[0], rates.at(-1)] }, y: { range: [0, 1] } },
    series: [{}, line("accent"), line("on-cpu"), { ...line("unknown", [4, 4]), points: { show: false } }],
    axes: [
      themedAxis({ label: "False alarms", values, size: 28 }),
      themedAxis({ label: "Detected", values }),
    ],
  }, [rates, ...[model, rival].map(roc => roc.map(([, detected]) => detected)), rates]);
  return holder;
}

function evaluationPart(evaluations) {
  return evaluations.map(result => {
    const rival = result.best_single_event, [low, high] = result.auc_interval;
    const tested = ({ runs, windows, flagged }) =>
      `${counted(runs, "run")}, ${counted(windows, "window")}, ${percent(flagged)} flagged`;
    const beats = (does, whom) => [badge(`${does ? "beats" : "no better than"} ${whom}`,
      does ? "good" : "doubtful"), " "];
    return [
      opening("Detector evaluation",
        `The model detects ${percent(result["detection_at_1%"])} of abnormal windows, at 1% false alarms`,
        el("p", beats(result.beats_chance, "chance"), beats(result.beats_single_event, "one event alone")),
        sentences(result.warnings),
        facts(
          ["AUC", `${result.auc.toFixed(3)} (95% interval ${low.toFixed(3)} to ${high.toFixed(3)}); ` +
            `${result.run_auc.toFixed(3)} for whole runs`],
          ["Best single event", `${rival.event}, ${rival.side}: AUC ${rival.auc.toFixed(3)}`],
          ["Trained on", `${counted(result.training_runs, "healthy run")} (split: ${result.split})`],
          ["Healthy", tested(result.healthy)], ["Abnormal", tested(result.abnormal)],
          ["Counts", result.source])),
      block("Detection against false alarms",
        legend([["", "the model"], [".on-cpu", `${rival.event} alone`], [".unknown", "chance"]]),
        rocPlot(result.roc, rival.roc),
        el("div.narrow", table(result.roc.map((point, i) => [...point, rival.roc[i][1]]),
          ["False alarms", "The model", "One event"]
            .map((title, i) => [title, row => percent(row[i]), ".number"])))),
    ];
  });
}
