// Shows the page that the address names, and keeps it fresh while it can be seen.
"use strict";

const POLL_MILLISECONDS = 2000;
const pageKinds = new Map([["runs", RunsPage], ["play", PlayPage], ["steer", SteerPage]]);
const pages = new Map();

async function refresh() {
  const trouble = document.getElementById("trouble");
  try {
    const catalogue = await ask("runs");
    const [asked, query] = location.hash.slice(1).split("?");
    const name = pageKinds.has(asked) ? asked : "runs";
    for (const main of document.querySelectorAll("main")) main.hidden = main.id !== name;
    for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
    if (!pages.has(name)) pages.set(name, new (pageKinds.get(name))(document.getElementById(name)));
    await pages.get(name).update(catalogue, new URLSearchParams(query));
    trouble.hidden = true;
  } catch (error) {
    fill(trouble, error.message).hidden = false;
  }
}

async function poll() {
  if (!document.hidden) await refresh();
  setTimeout(poll, POLL_MILLISECONDS);
}

addEventListener("hashchange", refresh);
poll();
