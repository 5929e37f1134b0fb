/* Which native frames are folded away in the stacks of Python, Java and JavaScript, unless the user asks for them. */
#pragma once

struct recording;

/*
 * In each stack that has a frame of a language, folds the frames of that language's interpreter, and those that only
 * started the process or the thread. Call it before the first query, and after any symbolizing. It does no work if the
 * recording has no such frames.
 */
void fold_interpreter_frames(struct recording *recording);
