// Draws each part that page.c wrote, and the bar above them.
/* global anomaliesPart, auditPart, button, diffPart, el, evaluationPart, fill, incidentsPart, note,
   opening, profilePart, rankingPart, recordingPart, savedAuditPart, surveyPart */

function linesOf(script) {
  return script.textContent.split("\n").filter(Boolean);
}

function parsed(draw) {
  return lines => draw(lines.map(line => JSON.parse(line)));
}

const PARTS = {
  incidents: incidentsPart,
  anomalies: parsed(anomaliesPart),
  recording: parsed(recordingPart),
  profile: parsed(profilePart),
  diff: parsed(diffPart),
  audit: parsed(auditPart),
  "saved-audit": parsed(savedAuditPart),
  survey: parsed(surveyPart),
  ranking: parsed(rankingPart),
  evaluation: parsed(evaluationPart),
};

// A file that was edited by hand spoils only its own part.
function drawPart(script) {
  const { kind } = script.dataset;
  try {
    return el("section.part", PARTS[kind](linesOf(script)));
  } catch (error) {
    console.error(error);
    return el("section.part", opening(kind, "This part cannot be shown",
      note(`Its data is not as perfguard writes it (${error.message}).`)));
  }
}

function themeButton() {
  const preference = matchMedia("(prefers-color-scheme: dark)");
  const toggle = button("", () => apply(document.documentElement.dataset.theme !== "dark"));
  function apply(isDark) {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    fill(toggle, isDark ? "Light theme" : "Dark theme");
    document.dispatchEvent(new Event("theme"));
  }
  preference.addEventListener("change", () => apply(preference.matches));
  apply(preference.matches);
  return toggle;
}

function drawPage() {
  const toggle = themeButton();
  const parts = [...document.querySelectorAll("script[data-kind]")].map(drawPart);
  const links = parts.map((part, i) => {
    part.id = `part-${i + 1}`;
    return el("a", { href: `#${part.id}` }, part.querySelector(".subject").textContent);
  });
  document.body.append(el("nav.top", el("strong", "perfguard"), links.length > 1 && links, toggle),
    el("main", parts));
  document.title = `${parts[0].querySelector("h1").textContent} · perfguard`;
}

drawPage();
