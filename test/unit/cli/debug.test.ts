import { expect, test } from "bun:test";
import { launch } from "../../../cli/debug/launch";

test("a launch goes on when its session is lost just after a step has taken effect", async () => {
  const container = { name: "eyes", image: "tools" };
  const metadata = { namespace: "default", name: "web", uid: "1" };
  let state: object | undefined;
  let attachments = 0;
  const node = {
    async debug({ step }) {
      if (step === "add") state ??= { waiting: { reason: "AwaitingAttach" } };
      if (step === "start") state = { terminated: { exitCode: 3 } };
    },
    async *watch() {
      yield {
        pods: [
          {
            sandbox: {},
            pulls: {},
            pod: { metadata, status: { ephemeralContainerStatuses: [{ name: "eyes", state }] } },
          },
        ],
      };
      throw new Error("it would wait for ever");
    },
    async attach() {
      attachments++;
      return { exitCode: Promise.resolve(0), close() {} };
    },
  };
  const session = { node, signal: new AbortController().signal };
  const twice = (work) => work(session).then(() => work(session));
  const { exitCode } = await launch(twice, node, { metadata }, container);
  expect([await exitCode, attachments]).toEqual([3, 1]);
});
