import { expect, test } from "bun:test";
import { SECOND } from "../../core/lib/clock";
import { idle, pod } from "../support/pods";
import { startWorld } from "../support/world";

const web = pod("web", { containers: [idle("main", { image: "app:1", securityContext: { runAsNonRoot: true } })] });
const [ROOT, USER] = ["a", "b"].map((digit) => `sha256:${digit.repeat(64)}`);

test("a container is made from the image that was checked, though its tag has moved", async () => {
  await using world = await startWorld();
  const { images } = world.runtime;
  images.add("app:1", { id: USER, user: "1000" });
  images.add(USER, { id: USER, user: "1000" });
  world.runtime.intercept(({ method }) => {
    if (method === "createContainer") images.add("app:1", { id: ROOT });
  });
  await world.sync(web);
  expect(world.find("web").details().imageID).toBe(USER);
  expect((await world.container("web")).image).toBe("app:1");
});

test("a pod that was refused for its image starts once the image is fixed", async () => {
  await using world = await startWorld();
  world.runtime.images.add("app:1", { id: ROOT });
  await world.sync(web);
  await world.advance(30 * SECOND);
  expect((await world.container("web")).state.waiting.message).toContain("image will run as root");
  world.runtime.images.add("app:1", { id: USER, user: "1000" });
  await world.advance(10 * SECOND);
  expect(world.running()).toEqual(["main"]);
});
