import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../support/index.ts';
import { startReleasedRig } from './released-root.ts';

test.each(['terraform-1.5.7', 'terraform-1.15.5', 'opentofu-1.11.5'])(
  'the state that version 0.1.0 wrote on %s plans no change to a port or an id, and its tunnels work',
  async (core) => {
    const { site, workspace } = await startReleasedRig(core);
    const state = readFileSync(join(ROOT, 'test', 'fixtures', `state-0.1.0-${core}.json`), 'utf8');
    await workspace.write({ 'terraform.tfstate': state });

    expect((await workspace.plan()).empty).toBe(true);
    expect(site.takeRequests()).toEqual(['10.0.0.5/', '10.0.0.6/', '10.0.0.6/']);

    // An apply with no change is enough to learn the host keys.
    expect((await workspace.apply()).text).toContain('0 added, 0 changed');
    const resources = JSON.parse(workspace.state()).resources.filter(({ type }) => type === 'jumphost_ssh');
    const learned = resources.flatMap(({ mode, instances }) => (mode === 'managed' ? instances : []));
    expect(learned.map(({ attributes }) => attributes.resume)).toEqual(
      Array(3).fill(expect.stringContaining('ssh-ed25519 ')),
    );
  },
);
