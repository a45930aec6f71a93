// The card that answers a form. It waits, works, shows an error or shows a result.

import {$} from "./elements.js";

export class Answer {
  #card; #form; #parts; #waiting; #request;

  constructor(name) {
    this.#card = $(`${name}-answer`);
    this.#form = $(`${name}-form`);
    this.#parts = Object.fromEntries(["waiting", "working", "error", "result"].map(
      part => [part, this.#card.querySelector(`:scope > .${part}`)]));
    this.#waiting = this.#parts.waiting.textContent;
    this.#parts.working.querySelector("button").addEventListener("click", () => {
      this.clear("Cancelled.");
      $("status").textContent = "Cancelled.";
    });
  }

  // Also drops a request that is under way, whose answer would be about an earlier post.
  clear(message = this.#waiting) {
    this.#request?.abort();
    this.#parts.waiting.textContent = message;
    this.#show("waiting");
  }

  fail(error) {
    this.#request?.abort();
    this.#parts.error.textContent = error.message;
    this.#show("error");
    this.#bringIntoView();
  }

  async work(message, request, present) {
    this.#request?.abort();
    const {signal} = this.#request = new AbortController();
    this.#show("working");
    this.#parts.working.querySelector("span").textContent = $("status").textContent = message;
    this.#bringIntoView();
    try {
      const answer = await request(signal);
      if (signal.aborted) return;
      present(answer);
      this.#show("result");
      this.#parts.result.querySelector("h2").focus({preventScroll: true});
      this.#bringIntoView();
    } catch (error) {
      if (!signal.aborted) this.fail(error);
    }
  }

  #show(state) {
    const focused = this.#card.contains(document.activeElement);
    for (const [name, part] of Object.entries(this.#parts)) part.hidden = name !== state;
    $("status").textContent = "";
    if (focused) this.#form.querySelector("[type=submit]").focus();  // What had the focus is now hidden.
  }

  // Beside the form it is in view already. Under the form, as on a phone, it is not.
  #bringIntoView() {
    const {top, height} = this.#card.getBoundingClientRect();
    if (top < 0 || top + Math.min(height, innerHeight / 2) > innerHeight) this.#card.scrollIntoView();
  }
}
