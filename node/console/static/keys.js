// A key presses the control that names it in data-key. Every page works without this.
let answered = false;
addEventListener("submit", () => { answered = true; });
addEventListener("pageshow", () => { answered = false; });

addEventListener("keydown", (event) => {
  const typing = event.target.matches("input:not([type=checkbox], [type=radio]), select, textarea");
  // A held key, or a second one before the next case shows, must not review a film unseen.
  if (typing || answered || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = [...document.querySelectorAll("[data-key]")]
    .find((each) => each.dataset.key === event.key.toLowerCase());
  if (!control) return;
  event.preventDefault();
  if (control.name === "answer" && ![...document.images].every((image) => image.complete)) return;
  if (control.type === "search") control.focus();
  else control.click();
});

// Choosing a finding's heat map also switches the heat on.
addEventListener("click", (event) => {
  if (event.target.name === "heat") document.getElementById("heat_map").checked = true;
});
