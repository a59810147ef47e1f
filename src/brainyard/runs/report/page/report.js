"use strict";

new RunsView(document.querySelector("main")).show(JSON.parse(document.getElementById("data").textContent));
