import { expect, test } from "bun:test";
import { SECOND } from "../../core/lib/clock";
import { idle, pod, secret } from "../support/pods";
import { startWorld } from "../support/world";

test("the debug log gives each action and task with its reason, and no Secret value", async () => {
  const lines: string[] = [];
  const note = (message, fields) => void lines.push(JSON.stringify({ ...fields, message }));
  await using world = await startWorld();
  await world.restart({ logger: { debug: note, info: note, warn: note, error: note } });
  const hook = { exec: { command: ["true"] } };
  const app = idle("app", {
    args: ["$(TOKEN)"],
    env: [{ name: "TOKEN", valueFrom: { secretKeyRef: { name: "login", key: "token" } } }],
    lifecycle: { postStart: hook, preStop: hook },
  });
  await world.sync([secret("login", { token: "hush-hush-value" }), pod("web", { containers: [app] })]);
  await world.sync(pod("web"), { mode: "delete" });
  await world.advance(60 * SECOND);

  const decisions = lines.map((line) => JSON.parse(line)).filter(({ reason }) => ["Action", "Task"].includes(reason));
  expect(new Set(decisions.map(({ pod }) => pod))).toEqual(new Set(["default/web"]));
  expect(decisions.map(({ message }) => message)).toEqual(
    expect.arrayContaining([
      "start image for app, because its next run needs the image",
      "create-sandbox, because the pod is new",
      "start app, because it has not run yet",
      "start postStart for app, because it has started",
      "start preStop for app, because it must stop",
      "signal app, because it must stop",
      "purge, because its containers are gone",
    ]),
  );
  for (const value of ["hush-hush-value", btoa("hush-hush-value")]) expect(lines.join("\n")).not.toContain(value);
});
