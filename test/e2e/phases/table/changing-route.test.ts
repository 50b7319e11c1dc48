import { connect } from 'node:net';
import { pipeline } from 'node:stream';
import { generateKey, isolateExcept, startSshd, startTcpTarget } from '../../../support/index.ts';
import { describeColumns } from '../../../support/phases/cells.ts';

// Each change takes the old way away first, so the tunnel recorded in the state cannot serve.
describeColumns({ forms: ['resource'] }, ({ given, cell }) => {
  let oldTarget;
  let port;
  const portInState = (story) => story.inState('jumphost_ssh')[0].local_port;

  async function expectUpdate(story, value, bastion) {
    await story.configure(value, { bastion });
    await story.workspace.apply();
    expect(await story.valueOnServer()).toBe(value);
    expect(portInState(story)).toBe(port);
  }

  given(async (story) => {
    const { dependent } = story;
    oldTarget = await startTcpTarget((socket) =>
      pipeline(socket, connect(dependent.port, '127.0.0.1'), socket, () => {}),
    );
    await story.configure(1, { tunnel: { url: dependent.url(oldTarget.port) } });
    await story.workspace.apply();
    port = portInState(story);
  });

  cell('changed target', async (story) => {
    await oldTarget.stop();
    await story.configure(2, { bastion: story.sshd.settings });
    await story.workspace.apply();
    expect(await story.valueOnServer()).toBe(2);
    expect(portInState(story)).not.toBe(port);
    port = portInState(story);
  });

  cell('rotated key', async (story) => {
    const key = await generateKey();
    story.sshd.authorize([key.publicKey]);
    await expectUpdate(story, 3, { ...story.sshd.settings, private_key_file: key.file });
  });

  cell('replaced bastion', async (story) => {
    await story.sshd.stop();
    const replacement = await startSshd({ hosts: story.dependent.hosts });
    story.workspace.wrapper = await isolateExcept(replacement.port);
    await expectUpdate(story, 4, replacement.settings);
    await replacement.stop();
  });

  cell('bastion gone for good', async (story) => {
    await story.applyDirectly(5);
    expect(await story.valueOnServer()).toBe(5);
    expect(story.inState('jumphost_ssh')).toEqual([]);
  });
});
