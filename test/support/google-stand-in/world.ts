// What the stand-in for Google Cloud has, and what it has seen. Tests change and read it directly.
import { randomBytes } from 'node:crypto';

export const [PROJECT, ZONE, REGION, INSTANCE] = ['my-project', 'europe-west1-b', 'europe-west1', 'bastion'];
export const [NETWORK, GROUP] = ['main', 'databases'];
export const VM_ACCOUNT = `vm@${PROJECT}.iam.gserviceaccount.com`;

export interface Instance {
  id: string;
  status: string;
  metadata: Record<string, string>;
  /** Lines of `TYPE BASE64`. */
  hostKeys: string[];
  /** The loopback port behind each of its own. Any other leads to the same number. */
  ports: Record<number, number>;
}

export function newInstance(more: Partial<Instance> = {}): Instance {
  return { id: '4242424242424242424', status: 'RUNNING', metadata: {}, hostKeys: [], ports: {}, ...more };
}

export class World {
  /** By `PROJECT/NAME`. All are in ZONE. */
  readonly instances = new Map([[`${PROJECT}/${INSTANCE}`, newInstance()]]);
  projectMetadata: Record<string, string> = {};
  /** The hosts of GROUP. All are on loopback. */
  groupHosts = ['db.internal'];
  /** Permissions that no caller has, such as `iap.tunnel`. */
  denied: string[] = [];
  tokenSeconds = 3600;
  /** Whether the metadata server has a service account. */
  isOnVm = false;
  /** Each request, as `CALLER METHOD HOST/PATH`. */
  readonly calls: string[] = [];
  /** What a client did that Google would not take. */
  readonly violations: string[] = [];
  readonly tokens = new Map<string, { caller: string; expiresAt: number }>();

  get instance(): Instance {
    return this.instances.get(`${PROJECT}/${INSTANCE}`) as Instance;
  }

  issueToken(caller: string): string {
    const token = `ya29.${randomBytes(24).toString('base64url')}`;
    this.tokens.set(token, { caller, expiresAt: Date.now() + this.tokenSeconds * 1000 });
    return token;
  }

  callerOf(authorization = ''): string | undefined {
    const found = this.tokens.get(/^Bearer (.+)/.exec(authorization)?.[1] ?? '');
    return found && found.expiresAt > Date.now() ? found.caller : undefined;
  }
}
