// One API server is costly, so the tests of several files share this one.
import { startCluster } from '../../support/cluster.ts';
import { forwardingTests } from './forwarding.ts';
import { loginTests } from './login.ts';
import { protocolTests } from './protocols.ts';
import { retryTests } from './retries.ts';
import { sessionTests } from './sessions.ts';
import { terraformTests } from './terraform.ts';

const shared = {};

beforeAll(async () => {
  shared.cluster = await startCluster({
    users: ['newcomer', 'kubectl-only', 'narrow', 'only-get', 'only-create'],
    audit: true,
  });
}, 900_000);

describe('forwarding', () => forwardingTests(shared));
describe('protocols', () => protocolTests(shared));
describe('retries', () => retryTests(shared));
describe('sessions', () => sessionTests(shared));
describe('login', () => loginTests(shared));
describe('Terraform', () => terraformTests(shared));
