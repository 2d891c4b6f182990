// Runs each block of the model's in a new container, once its user has said yes.
import assert from "node:assert";
import fs from "node:fs";
import http from "node:http";
import readline from "node:readline/promises";

assert.equal(process.env.PATH, "/usr/bin");
assert.deepEqual(Object.entries(process.env).filter((each) => /^(PYTHON|LD_|LC_)|python/.test(each.join("="))), []);
assert.deepEqual([process.getuid(), fs.readdirSync("/usr/bin")], [4321, ["node"]]);

function engine(method, path, body) {
  return new Promise((resolve, reject) => {
    const options = { socketPath: "/var/run/docker.sock", method, path, headers: { "Content-Type": "application/json" } };
    const request = http.request(options, async (response) => resolve(Buffer.concat(await response.toArray()).toString()));
    request.on("error", reject).end(body && JSON.stringify(body));
  });
}

async function run(code) {
  const { Id } = JSON.parse(
    await engine("POST", "/containers/create", {
      Image: process.env.SANDBOX,
      Cmd: ["python3", "-c", code],
      Env: Object.entries(process.env).map((each) => each.join("=")),
      Tty: true,
      User: "65534",
    }),
  );
  await engine("POST", `/containers/${Id}/start`);
  await engine("POST", `/containers/${Id}/wait`);
  const output = await engine("GET", `/containers/${Id}/logs?stdout=1&stderr=1`);
  await engine("DELETE", `/containers/${Id}?force=1`);
  return output;
}

const terminal = readline.createInterface({ input: process.stdin, output: process.stdout });
const messages = [{ role: "user", content: process.argv[2] }];
for (;;) {
  const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ model: "gpt-4o", messages }),
  });
  const { message } = (await response.json()).choices[0];
  const code = /```python\n(.*?)```/s.exec(message.content)?.[1];
  if (!code) break;
  console.log(code);
  const isAllowed = (await terminal.question("Run it? [y/N] ")) === "y";
  messages.push(message, { role: "user", content: isAllowed ? await run(code) : "Denied." });
}
terminal.close();
