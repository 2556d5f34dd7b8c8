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

async function refresh(live) {
  // Replacing what somebody has focused or selected would lose their place.
  const inUse = live.contains(document.activeElement) || !getSelection().isCollapsed;
  if (!document.hidden && !inUse) {
    const fresh = await fetch(location.href, { signal: AbortSignal.timeout(10000) })
      .then((reply) => reply.text())
      .then((page) => new DOMParser().parseFromString(page, "text/html").querySelector("[data-live]"))
      .catch(() => null);
    if (fresh) live.replaceChildren(...fresh.childNodes);
    document.querySelector("[data-stale]").hidden = Boolean(fresh);
  }
  setTimeout(refresh, 1500, live);
}

for (const live of document.querySelectorAll("[data-live]")) setTimeout(refresh, 1500, live);
