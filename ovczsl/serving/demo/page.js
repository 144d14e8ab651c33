// What the page does without the server: it keeps the typed words, marks an answer that is out of date, shows
// which preset the words are, and says when the server is out of reach. PRESETS is put in before this.
const STORED = "ovczsl-words";
let isRestored = false;
let shownLast = null;

const inputOf = id => document.querySelector(`#${id} :is(textarea, input)`);
// As the server spells it.
const valueOf = id => inputOf(id)?.type === "checkbox" ? (inputOf(id).checked ? "True" : "") : inputOf(id)?.value;
const serverAddress = path => `${gradio_config.root.replace(/\/$/, "")}/${path}`;
const typedWords = () => [valueOf("attributes"), valueOf("objects")];

function isShown([id, value]) {
  if (id !== "photo") return valueOf(id) === value;
  const source = document.querySelector("#photo img")?.src ?? "";
  return value ? source.includes(value) : !source;
}

function refresh() {
  for (const answer of document.querySelectorAll(".answer[data-asked]")) {
    answer.classList.toggle("is-stale", !Object.entries(JSON.parse(answer.dataset.asked)).every(isShown));
  }
  const words = JSON.stringify(typedWords());
  for (const button of document.querySelectorAll("#presets button")) {
    button.setAttribute("aria-pressed", JSON.stringify(PRESETS[button.textContent.trim()]) === words);
  }
  if (isRestored && !typedWords().includes(undefined)) sessionStorage.setItem(STORED, words);

  const answer = [...document.querySelectorAll(".answer[data-asked]:not(.is-stale)")].find(one => one.offsetParent);
  if (answer && answer.dataset.asked !== shownLast) {
    shownLast = answer.dataset.asked;
    const top = answer.getBoundingClientRect().top;
    if (top < 0 || top > 0.7 * innerHeight) answer.scrollIntoView();
  }
}

// Gradio reloads the page after a network cut.
window.storedWords = () => {
  const words = JSON.parse(sessionStorage.getItem(STORED) ?? '["", ""]');
  setTimeout(() => isRestored = true, 300);
  return typedWords().some(Boolean) ? typedWords() : words;
};

// Every question goes through the one button, whose requests never overlap. So none can overtake another.
window.ask = () => void setTimeout(() => document.querySelector("#ask").click(), 50);

// An example brings its words only where the visitor has typed none of their own.
window.wordsForExample = preset => {
  ask();
  const words = typedWords();
  return Object.values(PRESETS).some(texts => texts.every((text, at) => text === words[at].trim())) ? PRESETS[preset] : words;
};

// Gradio says nothing when a request or an answer is lost.
async function checkConnection() {
  if (document.hidden || !window.gradio_config) return;
  const request = fetch(serverAddress("gradio_api/app_id"), { cache: "no-store", signal: AbortSignal.timeout(20000) });
  const isThere = await request.then(response => response.ok, () => false);
  document.querySelector("#offline")?.remove();
  if (isThere) return;
  const textContent = "The server cannot be reached. Your words are kept. Ask again when this message goes.";
  document.body.append(Object.assign(document.createElement("p"), { id: "offline", role: "alert", textContent }));
}
setInterval(checkConnection, 5000);
document.addEventListener("click", event => event.target.closest("#ask, #find") && checkConnection());

// Gradio changes its elements in too many ways to listen for each.
setInterval(refresh, 100);
document.addEventListener("input", refresh);
