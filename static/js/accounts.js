for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", () => {
    document.getElementById(button.dataset.copy).select();
    // navigator.clipboard does not exist over plain HTTP, which is how a plant's network is often reached.
    if (document.execCommand("copy")) button.textContent = "Copied";
  });
}
