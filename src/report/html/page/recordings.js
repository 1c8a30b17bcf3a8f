// The samples of one event.
/* global FlameGraph, UNKNOWN, amount, bar, block, clock, code, counted, note, opening, percent,
   sentences, table */
/* exported recordingPart */

function recordingPart([recording, { summary, remarks, flame }]) {
  const { functions, weight, event, time, command } = recording, [hottest] = functions;
  const frames = flame.frames
    .map(([parent, label, total]) => ({ parent, label: flame.labels[label], total }));
  return [
    opening(recording.recording ? `Recording ${recording.recording}` : "Recording",
      hottest ? `${percent(hottest.self_weight / weight)} of ${event} was in ${hottest.frame}`
        : `No samples of ${event}`,
      note([command, time && `${clock(time)} UTC`, summary].filter(Boolean).join(" · ")),
      sentences(remarks)),
    frames.length > 0 && block("Flame graph",
      new FlameGraph(frames, samples => counted(samples, "sample")).element,
      flame.least_samples > 1 && note(`Frames with fewer than ${flame.least_samples} samples are left out.`)),
    hottest && block("Hot functions", table(functions, [
      ["Function", row => code(row.frame), ".wide"],
      ["Self", row => percent(row.self_weight / weight), ".number"],
      ["", row => bar(row.self_weight / weight), ".plot"],
      ["Total", row => row.total_weight === null ? UNKNOWN : percent(row.total_weight / weight), ".number"],
      ["Samples", row => amount(row.self_samples), ".number"],
    ])),
  ];
}
