"use strict";

const shown = JSON.parse(document.getElementById("data").textContent);
if (shown.evaluation) fill(document.querySelector("main"), new EpisodesView([shown.evaluation]).element);
else new RunsView(document.querySelector("main")).show(shown);
