// The start of the native executable, which holds its scripts and their code caches as an asset.
import { getRawAsset } from 'node:sea';
import { ASSETS, type ScriptPlaces } from './assets.ts';
import { runScripts } from './run-scripts.ts';

const scripts = Buffer.from(getRawAsset(ASSETS.scripts));
const places = JSON.parse(Buffer.from(getRawAsset(ASSETS.places)).toString()) as ScriptPlaces;

runScripts((name) => {
  const place = places[name];
  if (place === undefined)
    throw new Error(`${process.execPath} is damaged: it lacks ${name}. Install it again.`);
  const [source, cache, end] = place;
  return {
    source: scripts.toString('latin1', source, cache),
    cachedData: end > cache ? scripts.subarray(cache, end) : undefined,
  };
});
