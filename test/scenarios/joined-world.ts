import { BoundPodSource } from "../../core/cluster/pods/bound-pods";
import { Notifier } from "../../core/lib/notifier";
import { firstUnsupported } from "../../core/manifests/unsupported";
import { pod } from "../support/pods";
import { World } from "../support/world";

export const apiPod = (name, spec = {}, metadata = {}) =>
  pod(name, spec, { namespace: "default", uid: `uid-of-${name}`, ...metadata });
export const deleting = (seconds) => ({
  deletionTimestamp: "2030-01-01T00:01:00Z",
  deletionGracePeriodSeconds: seconds,
});

/** A world whose API server is the test. */
export async function joinedWorld(pods = []) {
  const world = new World();
  const followers = [];
  const client = { follow: async (follower) => void followers.push(follower) };
  const joinCluster = ({ records, signal }) => {
    const bound = new BoundPodSource();
    bound.follow(
      client,
      "node",
      records.all().map((record) => record.pod.metadata),
      signal,
    );
    const lookup = { configMap() {}, secret() {}, claim() {} };
    const objects = {
      changes: new Notifier(),
      track() {},
      untrack() {},
      loaded: async () => {},
      lookupFor: () => lookup,
    };
    return {
      bound,
      objects,
      unsupported: firstUnsupported,
      labels: () => ({}),
      extendedResources: () => ({}),
      connection: () => ({ server: "test" }),
    };
  };
  const api = {
    rejoin: (options = {}) => world.restart({ ...options, joinCluster }),
    list(items) {
      followers.at(-1).onList(items);
      return world.advance();
    },
    send(type, item) {
      followers.at(-1).onEvent(type, item);
      return world.advance();
    },
  };
  await api.rejoin();
  await api.list(pods);
  return Object.assign(world, api);
}
