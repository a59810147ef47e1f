// Requests to the board's server, and small things that its pages share.
"use strict";

async function ask(path, form) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(form) };
  const response = await fetch(`api/${path}`, form && post).catch(() => {
    throw new Error("The board's server does not answer. Start `brainyard board` again.");
  });
  const answer = await response.json().catch(() => ({ error: "The server failed. Its terminal says why." }));
  if (answer.error) throw Object.assign(new Error(answer.error), { answer });
  return answer;
}

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const problem = (error) => h("span", { class: "problem", role: "alert" }, error.message);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const field = (label, control) => h("label", { class: "field" }, h("small", null, label), control);

// What a tab keeps through a reload.
const remember = (key, value) => sessionStorage.setItem(key, JSON.stringify(value));
const recalled = (key) => JSON.parse(sessionStorage.getItem(key)) ?? {};

// `choices` are [value, text] pairs. The choice stays if it still exists.
function offer(select, choices) {
  const chosen = select.value;
  fillIfChanged(select, choices, () => choices.map(([value, text]) => h("option", { value }, text)));
  if (choices.some(([value]) => String(value) === chosen)) select.value = chosen;
  return select;
}
