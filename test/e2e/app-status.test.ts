import { expect, test } from "bun:test";
import { eventually } from "../support/eventually";
import { testNode } from "../support/node";
import { idle, pod, secret } from "../support/pods";

test("apps and Secrets look the same with no agent, with no engine and through an agent", async () => {
  await using node = testNode();
  const output = async (...args: string[]) => {
    const { code, stdout, stderr } = await node.cli(args);
    expect(code, stderr).toBe(0);
    return stdout;
  };
  const data = { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name: "data" } };
  const main = idle("main", {
    envFrom: [{ secretRef: { name: "login" } }],
    volumeMounts: [{ name: "data", mountPath: "/data" }],
  });
  const web = pod("web", {
    containers: [main],
    volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data" } }],
  });
  await output(
    "sync",
    "-n",
    "prod",
    node.write("../shop/app.yaml", [secret("login", { PASSWORD: "hunter2" }), data, web]),
  );

  const questions = [["--apps"], ["secret/login", "-n", "prod"]].map((words) => ["status", ...words, "-o", "json"]);
  const answers = await Promise.all(questions.map((words) => output(...words)));
  expect(answers.map((text) => JSON.parse(text).items)).toMatchObject([
    [{ name: "shop", revision: 1, health: "Healthy", namespaces: ["prod"] }],
    [{ app: "shop", keys: ["PASSWORD"], usedBy: [{ name: "pod/web" }] }],
  ]);
  const away = await Promise.all(
    questions.map((words) => node.cli([...words, "--docker-host", `unix://${node.dir}/none.sock`])),
  );
  expect(away.map(({ code, stdout }) => [code, stdout])).toEqual(answers.map((text) => [3, text]));

  await node.startAgent();
  expect(await Promise.all(questions.map((words) => output(...words)))).toEqual(answers);
  const onSocket = await (await node.request("/podwright/v1/inventory")).text();
  expect(onSocket).toContain("PASSWORD");
  expect(answers.join() + onSocket).not.toMatch(new RegExp(`hunter|${btoa("hunter")}`));

  const watch = node.spawn(["status", "--apps", "--watch"]);
  await eventually(() => /shop +Healthy/.test(watch.stdout()), { what: "the first row" });
  await output("sync", "--delete", "--app", "shop");
  await eventually(() => /shop +Deleted/.test(watch.stdout()), { what: "the deletion's row" });
  const [, command] = /To remove those: podwright (.*)/.exec((await node.cli(["status", "--apps"])).stderr);
  await output(...command.split(" "));
  expect(await output("status", "--apps", "-o", "name")).toBe("");
  expect(await output("status", "--claims", "-A")).toBe("");
});
