import {
  createWorkspace,
  expression,
  freePort,
  hcl,
  providerBlock,
  startHttpTarget,
  startSshd,
} from '../../support/index.ts';

test('a resource keeps its id and port through updates, unless its port or its known target changes', async () => {
  const [sshd, one, two, port] = await Promise.all([
    startSshd(),
    startHttpTarget('one'),
    startHttpTarget('two'),
    freePort(),
  ]);
  const workspace = await createWorkspace('');
  const applyWith = async (tunnel, late = null) => {
    await workspace.write(`
      ${providerBlock(sshd.settings)}
      resource "terraform_data" "late" { input = ${hcl(late)} }
      resource "jumphost_ssh" "web" ${hcl(tunnel)}
      data "http" "web" {
        url        = "http://\${jumphost_ssh.web.local_address}"
        depends_on = [jumphost_ssh.web]
      }
      output "result" { value = [data.http.web.response_body, jumphost_ssh.web.local_address, jumphost_ssh.web.id] }
    `);
    expect((await workspace.applySavedPlan()).apply.text).not.toContain('Warning');
    return workspace.outputs().result;
  };
  const late = expression('terraform_data.late.output');

  const [body, address, id] = await applyWith({ url: one.url });
  expect(body).toBe('one');
  expect(await applyWith({ port: late }, two.port)).toEqual(['two', address, id]);
  expect(await applyWith({ port: one.port, bastion: late }, sshd.settings)).toEqual(['one', address, id]);
  expect(await applyWith({ port: two.port, local_port: late }, port)).toEqual([
    'two',
    `127.0.0.1:${port}`,
    id,
  ]);
  expect(await applyWith({ port: two.port, local_host: '127.0.0.2' })).toEqual([
    'two',
    `127.0.0.2:${port}`,
    id,
  ]);
  expect(await applyWith({ port: two.port, enabled: late }, false)).toEqual([
    'two',
    `localhost:${two.port}`,
    id,
  ]);
  expect(await applyWith({ url: one.url, enabled: late }, true)).toEqual(['one', address, id]);
  expect((await workspace.plan()).empty).toBe(true);
});
