// Node reads the name of each asset at every start, which brings the pages around it into memory. So the native
// executable has all of its scripts in one asset, and their places in another.
export const ASSETS = { scripts: 'scripts', places: 'places' } as const;

/** For each script's name: where its source starts, where its code cache starts, and where that ends. */
export type ScriptPlaces = Partial<Record<string, readonly [source: number, cache: number, end: number]>>;
