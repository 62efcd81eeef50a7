// Asks the browser for a passkey before its form is sent. webauthnJSON comes with django-allauth.

function passkeyTrouble(error) {
  if (!window.PublicKeyCredential || error.name === "SecurityError") {
    return "Passkeys work only over https with a host name, or on localhost. Use a code instead.";
  }
  if (error.name === "InvalidStateError") return "This device already has a passkey for your account.";
  return "No passkey was given. Try again.";
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.passkey) return;
  event.preventDefault();
  const options = JSON.parse(document.getElementById("passkey-options").textContent);
  try {
    const credential = await webauthnJSON[form.dataset.passkey](options.creation_options ?? options.request_options);
    form.elements.credential.value = JSON.stringify(credential);
    form.submit();
  } catch (error) {
    Object.assign(document.getElementById("passkey-error"), { textContent: passkeyTrouble(error), hidden: false });
  }
});
