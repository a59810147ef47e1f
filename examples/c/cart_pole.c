// A trained brain keeps a pole upright on a cart, at each of its levels.
//
//     cc -O2 cart_pole.c -lm && ./a.out
//
// The physics and the observations are those of Gymnasium's CartPole-v1, on which it was trained.

#include <stdio.h>
#include <stdlib.h>

#include "cart_pole_brain.h"

enum { PLACE, SPEED, ANGLE, SPIN, MAX_STEPS = 500, EPISODES = 100 };

// Pushes the cart for a fiftieth of a second, and says whether the pole still stands.
static bool push(float *state, float force) {
    const float gravity = 9.8f, pole_mass = 0.1f, mass = 1.1f, half_pole = 0.5f, seconds = 0.02f;
    const float sine = sinf(state[ANGLE]), cosine = cosf(state[ANGLE]);
    const float shove = (force + pole_mass * half_pole * state[SPIN] * state[SPIN] * sine) / mass;
    const float turn = (gravity * sine - cosine * shove) / (half_pole * (4.0f / 3 - pole_mass * cosine * cosine / mass));
    state[PLACE] += seconds * state[SPEED];
    state[SPEED] += seconds * (shove - pole_mass * half_pole * turn * cosine / mass);
    state[ANGLE] += seconds * state[SPIN];
    state[SPIN] += seconds * turn;
    return fabsf(state[PLACE]) <= 2.4f && fabsf(state[ANGLE]) <= 0.2094f;
}

static int play_episode(CartPoleBrain *brain) {
    float state[CART_POLE_BRAIN_OBS_0_SIZE];
    for (int i = 0; i < CART_POLE_BRAIN_OBS_0_SIZE; i++) state[i] = (float)(rand() % 101 - 50) / 1000;
    cart_pole_brain_reset(brain);
    int steps = 0;
    do {
        cart_pole_brain_decide(brain, state, NULL);
    } while (++steps < MAX_STEPS && push(state, brain->discrete[0] ? 10.0f : -10.0f));
    return steps;
}

int main(void) {
    const char *names[] = {"easy", "medium", "hard"};
    const float levels[] = {CART_POLE_BRAIN_EASY, CART_POLE_BRAIN_MEDIUM, CART_POLE_BRAIN_HARD};
    CartPoleBrain brain;
    cart_pole_brain_init(&brain, 1234);
    for (int level = 0; level < 3; level++) {
        int steps = 0;
        cart_pole_brain_set_level(&brain, levels[level]);
        for (int episode = 0; episode < EPISODES; episode++) steps += play_episode(&brain);
        printf("%-6s keeps it up for %d of %d steps\n", names[level], steps / EPISODES, MAX_STEPS);
    }
    return 0;
}
