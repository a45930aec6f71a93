// Talk to the server. A failure is an Error whose message is meant for the reader.

const MAX_UPLOAD = Number(document.body.dataset.maxUpload);
const megabytes = bytes => `${Math.ceil(bytes / 1e5) / 10} MB`;

// The server would cut a large upload off, and a browser may report that as a lost connection.
function checkSize(parts) {
  const size = parts.reduce((sum, part) => sum + (part.size ?? part.length), 0);
  if (size > MAX_UPLOAD) {
    throw new Error(`That is ${megabytes(size)}, over the limit of ${megabytes(MAX_UPLOAD)}. ` +
                    "Scale pictures down, or split a spreadsheet.");
  }
}

// A browser refuses to send a file that has changed on disk since it was chosen, so the page keeps copies.
export async function copies(files) {
  checkSize(files);
  return Promise.all(files.map(async file => {
    try {
      return new File([await file.arrayBuffer()], file.name, {type: file.type});
    } catch {
      throw new Error(`${file.name} could not be opened. Choose it again. If it is a folder, choose the files in it.`);
    }
  }));
}

// Sends pairs of a field's name and its value, and gives the answer's bytes.
export async function send(route, fields, signal) {
  checkSize(fields.map(([, value]) => value));
  const body = new FormData();
  for (const [name, value] of fields) body.append(name, value);
  let response, answer;
  try {
    response = await fetch(route, {method: "POST", body, signal});
    answer = await response.arrayBuffer();
  } catch {
    throw new Error("The server gave no answer. See whether sarc serve is still running.");
  }
  if (response.ok) return answer;
  const {detail} = await asJson(answer).catch(() => ({}));
  if (response.status < 500) throw new Error(detail ?? `The server refused this, with the status ${response.status}.`);
  throw new Error(`The server failed on this request, with the status ${response.status}. ` +
                  (detail ?? "The terminal in which sarc serve runs may say why."));
}

export const asJson = async bytes => JSON.parse(new TextDecoder().decode(bytes));
