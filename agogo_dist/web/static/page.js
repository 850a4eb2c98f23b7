import { $, requestJson } from "./dom.js";
import { drawDashboard } from "./dashboard.js";
import { setModelOptions } from "./board_panel.js";

const UPDATE_MILLISECONDS = 5000;
let run = null;

async function pollRun() {
  try {
    if (!run || !document.hidden) run = await requestJson("run");
    drawDashboard(run);
    setModelOptions(run.model_numbers);
    if (!run.model_numbers.length) $("status").textContent = "This run has no model yet.";
    $("error").hidden = true;
  } catch (error) {
    Object.assign($("error"), { hidden: false, textContent: error.message });
  }
  setTimeout(pollRun, UPDATE_MILLISECONDS);
}

window.onresize = () => run && drawDashboard(run);
pollRun();
