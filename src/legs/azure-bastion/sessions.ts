import type { Attempt } from '../../dial/attempt.ts';
import type { LegContext } from '../../dial/leg.ts';
import { runAttempt } from '../../dial/shared-work.ts';
import { problemOf } from '../../model/problem.ts';
import { timeoutError } from '../../net/deadline.ts';
import { stringOrEmpty } from '../cloud/json.ts';
import type { AzureClient } from './client.ts';
import { azureRefused } from './problems.ts';
import type { AzureTarget } from './resources.ts';

/** How long a link that closes waits for its sessions to be deleted. */
const GOODBYE_MS = 5000;

/** Good for one WebSocket. Both tokens stand in URLs, which therefore go into no message. */
export interface BastionSession {
  readonly authToken: string;
  readonly websocketToken: string;
  readonly nodeId: string;
}

/** Makes a session for each connection, and deletes each one that it made, however its use ends. */
export class BastionSessions {
  readonly #client: AzureClient;
  readonly #context: LegContext;
  readonly #lives = new Set<Promise<void>>();
  readonly #givenUp = new AbortController();

  constructor(client: AzureClient, context: LegContext) {
    this.#client = client;
    this.#context = context;
  }

  /** The session is deleted once `isOver` resolves. Its request outlives `attempt`, or nobody would learn its token. */
  create(
    target: AzureTarget,
    port: number,
    isOver: Promise<unknown>,
    attempt: Attempt,
  ): Promise<BastionSession> {
    const created = this.#run((own) => {
      attempt.waitFor(() => own.stuck);
      return this.#post(target, port, own);
    });
    const life = created
      .then(
        (session) => isOver.then(() => this.#delete(target.bastionHost, session)),
        () => undefined,
      )
      .finally(() => this.#lives.delete(life));
    this.#lives.add(life);
    return attempt.until(created);
  }

  async allDeleted(): Promise<void> {
    const timer = setTimeout(() => this.#givenUp.abort(timeoutError()), GOODBYE_MS);
    await Promise.all(this.#lives);
    clearTimeout(timer);
  }

  #run<Result>(work: (attempt: Attempt) => Promise<Result>): Promise<Result> {
    return runAttempt(this.#context.route.connectTimeoutMs, this.#givenUp.signal, work);
  }

  async #post(
    { bastionHost, form, names }: AzureTarget,
    port: number,
    attempt: Attempt,
  ): Promise<BastionSession> {
    const { status, fields, words } = await this.#client.send(
      (aztoken) => ({
        url: new URL(`https://${bastionHost}/api/tokens`),
        method: 'POST',
        headers: { 'content-type': 'application/x-www-form-urlencoded' },
        body: new URLSearchParams({
          ...form,
          protocol: 'tcptunnel',
          workloadHostPort: String(port),
          aztoken,
        }).toString(),
      }),
      attempt,
    );
    const [authToken, websocketToken] = [
      stringOrEmpty(fields.authToken),
      stringOrEmpty(fields.websocketToken),
    ];
    if (status === 200 && authToken && websocketToken)
      return { authToken, websocketToken, nodeId: stringOrEmpty(fields.nodeId) };
    throw azureRefused(
      form.hostname ? 'target_ip' : 'target_id',
      `The bastion made no session to port ${port} of ${names[0]}: ${words}.`,
      "Give the caller the role Reader on the bastion, the target, a VM's network interface, and a peered network. " +
        "Check that the target is in the bastion's network or a peered one.",
      status,
    );
  }

  /** Tries twice, and then warns. */
  async #delete(host: string, { authToken, nodeId }: BastionSession): Promise<void> {
    const send = async (attempt: Attempt): Promise<void> => {
      const url = new URL(`https://${host}/api/tokens/${authToken}`);
      const request = { url, method: 'DELETE', headers: { 'x-node-id': nodeId } };
      const { status } = await this.#client.transport.request(request, attempt);
      if (![200, 204, 404].includes(status))
        throw azureRefused('bastion_id', `It answered with status ${status}.`, '');
    };
    try {
      await this.#run(send).catch(() => this.#run(send));
    } catch (error) {
      this.#context.warn({
        code: 'azure-refused',
        hop: this.#context.hop,
        cause: `A session on the bastion could not be deleted. ${problemOf(error).cause}`,
        remedy:
          "Its connection is closed. If it stays listed under the bastion's Sessions in the portal, delete it there.",
      });
    }
  }
}
