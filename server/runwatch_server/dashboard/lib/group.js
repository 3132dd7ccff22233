/** @param {Group} group */
export const isPaused = ({ limits }) => Boolean(limits?.paused) || limits?.maxParallel === 0;
