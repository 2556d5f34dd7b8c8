// Pages work without this script. It adds the copy button and keeps live parts fresh.

for (const button of document.querySelectorAll("[data-copy]")) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    const command = button.parentElement.querySelector("code");
    if (navigator.clipboard) {
      await navigator.clipboard.writeText(command.textContent);
    } else {
      // Browsers withhold the clipboard from plain HTTP, which is common inside a company's network.
      getSelection().selectAllChildren(command);
      document.execCommand("copy");
    }
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}

// After Back, a browser may show the form as it was left, above the rows from before.
addEventListener("pageshow", ({ persisted }) => persisted && document.querySelector("[role=search]")?.reset());

// Only what differs is replaced, so that focus and a selection stay where they are.
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  const parts = [...fresh.childNodes];
  if (old.cloneNode().isEqualNode(fresh.cloneNode()) && old.childNodes.length === parts.length) {
    [...old.childNodes].forEach((part, index) => update(part, parts[index]));
  } else {
    old.replaceWith(fresh);
  }
}

async function refresh() {
  if (!document.hidden) {
    const fresh = await fetch(location.href, { signal: AbortSignal.timeout(10000) })
      .then((reply) => reply.text())
      .then((page) => new DOMParser().parseFromString(page, "text/html").querySelector("[data-live]"))
      .catch(() => null);
    const focused = document.activeElement;
    if (fresh) update(document.querySelector("[data-live]"), fresh);
    if (!focused.isConnected) document.getElementById(focused.id)?.focus({ preventScroll: true });
    document.querySelector("[data-fresh]").hidden = !fresh;
    document.querySelector("[data-stale]").hidden = Boolean(fresh);
  }
  setTimeout(refresh, 1500);
}

if (document.querySelector("[data-live]")) {
  document.querySelector("[data-fresh]").hidden = false;
  setTimeout(refresh, 1500);
}
