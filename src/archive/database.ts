// Connections to the archive, which is a guest in its database: it holds few, and none for long.
import { Pool, type PoolClient, type QueryResult } from "pg";
import { GuardedClient } from "./login.js";
import { serversOf, type Route, type Server } from "./url.js";

/**
 * The server enforces this limit. If only the client gave up on a statement, the statement would keep its connection.
 */
const STATEMENT_MS = 5000;
/**
 * The client's own limit, for a server that does not answer. It is shorter than the controller's wait for a listener.
 */
const ANSWER_MS = 6000;

/** With SET LOCAL, since PgBouncer refuses these as options of a connection. */
const BEGIN = `begin isolation level read committed;
  set local statement_timeout = ${STATEMENT_MS};
  set local idle_in_transaction_session_timeout = ${STATEMENT_MS};
  show transaction_read_only`;

interface Host extends Server {
  secure: Pool;
  plain: Pool;
}

export class Database {
  /** The host that last answered comes first. */
  private hosts: Host[];
  isClosed = false;

  /** With `writes`, a standby is passed over. */
  constructor(
    url: string,
    private readonly options: { writes: boolean },
  ) {
    this.hosts = serversOf(url).map((server) => ({ ...server, secure: openPool(), plain: openPool() }));
  }

  query<Row extends object>(text: string, values: unknown[]): Promise<QueryResult<Row>> {
    return this.transaction((client) => client.query<Row>(text, values));
  }

  async transaction<T>(work: (client: PoolClient) => Promise<T>): Promise<T> {
    const client = await this.begin();
    return releasingOnError(client, async () => {
      const result = await work(client);
      await client.query("commit");
      client.release();
      return result;
    });
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await Promise.all(this.hosts.flatMap(({ secure, plain }) => [secure.end(), plain.end()]));
  }

  private async begin(): Promise<PoolClient> {
    let failure: unknown;
    for (const host of this.hosts) {
      try {
        const route = host.route();
        const client = await connect(host, route);
        await releasingOnError(client, async () => {
          const results = (await client.query(BEGIN)) as unknown as QueryResult<{ transaction_read_only: string }>[];
          if (this.options.writes && results.at(-1)?.rows[0]?.transaction_read_only === "on")
            throw new Error(`The server ${route.config.host} is read-only, as a standby is.`);
        });
        this.hosts = [host, ...this.hosts.filter((each) => each !== host)];
        return client;
      } catch (error) {
        failure ??= error;
      }
    }
    throw failure;
  }
}

/** It goes without TLS only to a server that has said that it has none. */
async function connect({ secure, plain }: Host, { config, tls, login }: Route): Promise<PoolClient> {
  for (const pool of [secure, plain]) Object.assign(pool.options, config, { loginPolicy: login });
  if (tls.use === "never" || (tls.use === "if offered" && plain.totalCount > 0)) return plain.connect();
  secure.options.ssl = tls.options();
  return secure.connect().catch((error: Error) => {
    if (tls.use === "if offered" && error.message.includes("does not support SSL")) return plain.connect();
    throw error;
  });
}

function openPool(): Pool {
  const limits = { max: 2, connectionTimeoutMillis: ANSWER_MS, query_timeout: ANSWER_MS };
  // `connect` sets the other options. The pool hides a password from logs only if the key is there from the start.
  const pool = new Pool({ ...limits, Client: GuardedClient, password: undefined, ssl: false, allowExitOnIdle: true });
  // An idle connection that breaks is simply replaced.
  return pool.on("error", () => {}).on("connect", (client) => client.on("error", () => {}));
}

/** To close the connection also ends its transaction. */
async function releasingOnError<T>(client: PoolClient, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    client.release(true);
    throw error;
  }
}
