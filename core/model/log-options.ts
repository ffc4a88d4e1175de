export interface LogOptions {
  follow?: boolean;
  previous?: boolean;
  timestamps?: boolean;
  sinceSeconds?: number;
  /** RFC 3339. */
  sinceTime?: string;
  /** 0 means no backlog; absent means all of it. */
  tailLines?: number;
  limitBytes?: number;
}
