// Chooses the view from the address, asks for news at intervals, and says when the connection is lost.
const POLL_TIME = 2000;
let view, timer, heardAt, closing;
let polling = Promise.resolve();

// One request at a time, since each carries the cursors of the one before.
function poll() {
  return (polling = polling.then(pollOnce));
}

async function pollOnce() {
  const asked = view;
  let news;
  try {
    news = await asked.fetch();
  } catch (error) {
    news = error;
  }
  clearTimeout(timer);
  timer = setTimeout(() => document.hidden || poll(), POLL_TIME);
  if (asked !== view) return;
  if (news instanceof Error && !(news instanceof Refusal)) return showConnection(lostMessage(), true);
  [heardAt, closing] = [Date.now() / 1000, news.closing];
  showConnection(news.problem ?? "", false);
  try {
    news instanceof Refusal ? view.refuse(news.message) : view.show(news);
  } catch (error) {
    reportError(error); // and go on asking
  }
}

function lostMessage() {
  const shown = heardAt ? ` This is how things stood at ${moment(heardAt)}.` : "";
  if (closing) return `The connection is closed, since the page's server has ended.${shown} \`paceline watch\` starts another.`;
  return `The connection is lost.${shown} Trying again…`;
}

function showConnection(message, lost) {
  const banner = document.getElementById("connection");
  setText(banner, message);
  banner.hidden = !message;
  document.body.classList.toggle("lost", lost);
  for (const control of document.querySelectorAll(".top button, .fields > *")) control.disabled = lost;
}

function route(event) {
  const query = new URLSearchParams(location.hash.slice(1));
  view?.close();
  view = query.has("run") ? new RunView(query.get("run"), query.get("behavior") ?? "") : new RunsView();
  if (event) document.querySelector("h1").focus();
  poll();
}

addEventListener("hashchange", route);
document.addEventListener("visibilitychange", () => document.hidden || poll());
route();
