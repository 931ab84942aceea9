// While a run goes on, the page loads itself in a hidden frame (which a page on disk may do),
// and the frame hands over its newer sections. The reader keeps their place, filter and order.

const REFRESH_SECONDS = 3;
const liveParts = () => [...document.querySelectorAll("[data-live]")];
let probe;

function showAge() {
  const seconds = Math.max(0, Date.now() / 1000 - data.written);
  const age = seconds < 60 ? `${Math.round(seconds)} s` : `${Math.round(seconds / 60)} min`;
  const doubt = seconds > 1800 ? " If the run was killed, run it again to go on." : "";
  $("#age")?.replaceChildren(`Updated ${age} ago.${doubt}`);
}

function askForNews() {
  if (!data.running || document.hidden) return;
  showAge();
  if (dialog.open || !getSelection().isCollapsed) return;
  if (probe?.isConnected && !probe.dataset.loaded) return;
  probe?.remove();
  const onload = ({ target }) => (target.dataset.loaded = "yes");
  probe = el("iframe", { hidden: "", onload, src: new URL(`?${Date.now()}#probe`, location) });
  document.body.append(probe);
}

function takeNews({ source, data: news }) {
  if (source !== probe?.contentWindow || news.written === data.written || dialog.open) return;
  keepingFocus(() => {
    document.title = news.title;
    liveParts().forEach((part, index) => (part.innerHTML = news.parts[index]));
    makeSortable(document);
    readData();
    drawGrid();
    showAge();
  });
}

if (isProbe) {
  const { written } = JSON.parse($("#data").textContent);
  parent.postMessage({ written, title: document.title, parts: liveParts().map((part) => part.innerHTML) }, "*");
} else {
  readData();
  drawGrid();
  showAge();
  addEventListener("message", takeNews);
  setInterval(askForNews, REFRESH_SECONDS * 1000);
}
