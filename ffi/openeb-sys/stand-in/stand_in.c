// goldeye_openeb.h without OpenEB, for tests: one Gen3.1-like camera, serial 00001234.
//
// The camera is plugged in while the file named by GOLDEYE_STAND_IN exists. That file is an EVT2
// recording, which the camera plays at its own pace and follows with darkness.

#include "../shim/goldeye_openeb.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#define NAME "goldeye:stand_in:00001234"

enum { WIDTH = 640, HEIGHT = 480, WORDS = 1 << 14, TICK_US = 64, LOOPBACK_ID = 6, STEP_MV = 7 };
enum { TIME_HIGH = 0x8, TRIGGER = 0xA };
enum { DIFF, DIFF_OFF, DIFF_ON, FO, HPF, PR, REFR, BIASES };

static const struct {
    const char *name;
    int usual, low, high;
} BIAS[BIASES] = {
    {"bias_diff", 299, 200, 400},    {"bias_diff_off", 221, 0, 1800}, {"bias_diff_on", 384, 0, 1800},
    {"bias_fo", 1477, 1250, 1800},   {"bias_hpf", 1499, 900, 1800},   {"bias_pr", 1250, 975, 1800},
    {"bias_refr", 1500, 1300, 1800},
};

struct goldeye_camera {
    FILE *file;
    int biases[BIASES];
    int left, top, right, bottom;
    bool main_input, loopback_input, started;
    unsigned period_us;
    // The sensor's clock, and how far the computer's is ahead of it.
    int64_t t_us, offset_us;
    uint32_t words[WORDS];
};

static _Thread_local const char *last_error = "";
static _Thread_local char last_text[512];

static int fail(const char *reason) {
    last_error = reason;
    return -1;
}

static const char *recording(void) {
    const char *path = getenv("GOLDEYE_STAND_IN");
    return path ? path : "";
}

static int64_t now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

unsigned goldeye_abi(void) {
    return GOLDEYE_ABI;
}

const char *goldeye_version(void) {
    return "stand-in";
}

const char *goldeye_error(void) {
    return last_error;
}

const char *goldeye_list(void) {
    struct stat status;
    return stat(recording(), &status) == 0 ? NAME "\n" : "";
}

goldeye_camera *goldeye_open(const char *name) {
    goldeye_camera *camera = calloc(1, sizeof *camera);
    if (!camera || strcmp(name, NAME) != 0 || !(camera->file = fopen(recording(), "rb"))) {
        free(camera);
        fail("no such camera");
        return NULL;
    }
    while (fgets(last_text, sizeof last_text, camera->file) && strcmp(last_text, "% end\n") != 0) {
    }
    for (int bias = 0; bias < BIASES; bias++) {
        camera->biases[bias] = BIAS[bias].usual;
    }
    camera->t_us = -1;
    goldeye_set_region(camera, 0, 0, 0, 0);
    return camera;
}

void goldeye_close(goldeye_camera *camera) {
    fclose(camera->file);
    free(camera);
}

const char *goldeye_describe(goldeye_camera *camera) {
    (void)camera;
    return "integrator_name goldeye\nplugin_name stand_in\nusb_mbit_per_s 5000\n"
           "encoding EVT2\nwidth 640\nheight 480\n";
}

const char *goldeye_biases(goldeye_camera *camera) {
    size_t length = 0;
    for (int bias = 0; bias < BIASES; bias++) {
        length += snprintf(last_text + length, sizeof last_text - length, "%s %d\n", BIAS[bias].name,
                           camera->biases[bias]);
    }
    return last_text;
}

// Clamps silently, as Gen3.0 does, and keeps the thresholds apart and rounds one down, as Gen3.1 does.
int goldeye_set_bias(goldeye_camera *camera, const char *name, int value) {
    int next[BIASES];
    memcpy(next, camera->biases, sizeof next);
    for (int bias = 0; bias < BIASES; bias++) {
        if (strcmp(name, BIAS[bias].name) == 0) {
            next[bias] = value < BIAS[bias].low    ? BIAS[bias].low
                         : value > BIAS[bias].high ? BIAS[bias].high
                                                   : value;
        }
    }
    const bool moves_on = strcmp(name, BIAS[DIFF].name) == 0 || strcmp(name, BIAS[DIFF_ON].name) == 0;
    if ((moves_on && next[DIFF_ON] < next[DIFF] + 75) || next[DIFF_OFF] > next[DIFF] - 65) {
        return fail("it is too close to another bias");
    }
    if (next[DIFF_ON] < BIAS[DIFF_ON].usual) {
        next[DIFF_ON] -= (next[DIFF_ON] + 1) % STEP_MV;
    }
    memcpy(camera->biases, next, sizeof next);
    return 0;
}

int goldeye_set_region(goldeye_camera *camera, int x, int y, int width, int height) {
    camera->left = x;
    camera->top = y;
    camera->right = width ? x + width : WIDTH;
    camera->bottom = width ? y + height : HEIGHT;
    return 0;
}

int goldeye_enable_trigger(goldeye_camera *camera, unsigned input) {
    camera->main_input |= input == GOLDEYE_TRIGGER_MAIN;
    camera->loopback_input |= input == GOLDEYE_TRIGGER_LOOPBACK;
    if (input == GOLDEYE_TRIGGER_AUX) {
        return fail("this camera has no such input");
    }
    return input == GOLDEYE_TRIGGER_MAIN ? 0 : LOOPBACK_ID;
}

int goldeye_send_pulses(goldeye_camera *camera, unsigned period_us) {
    camera->period_us = period_us;
    return 0;
}

int goldeye_start(goldeye_camera *camera) {
    camera->started = true;
    return 0;
}

static bool passes(const goldeye_camera *camera, uint32_t word) {
    const int x = (int)(word >> 11 & 0x7FF), y = (int)(word & 0x7FF);
    if (word >> 28 <= 1) {
        return x >= camera->left && x < camera->right && y >= camera->top && y < camera->bottom;
    }
    return word >> 28 != TRIGGER || camera->main_input;
}

// Moves the clock to a time word, and returns the loopback's edge within that tick, or 0.
static uint32_t tick(goldeye_camera *camera, uint32_t word) {
    const int64_t before_us = camera->t_us, half_us = camera->period_us / 2;
    camera->t_us = (int64_t)(word & 0x0FFFFFFF) * TICK_US;
    if (before_us < 0 || camera->t_us < before_us) {
        camera->offset_us = now_us() - camera->t_us;
    }
    if (!camera->loopback_input || half_us == 0 || camera->t_us == before_us) {
        return 0;
    }
    const int64_t edge = (camera->t_us + half_us - 1) / half_us, late_us = edge * half_us - camera->t_us;
    return late_us < TICK_US ? (uint32_t)TRIGGER << 28 | late_us << 22 | LOOPBACK_ID << 8 | (edge & 1) : 0;
}

long goldeye_read(goldeye_camera *camera, unsigned timeout_ms, const unsigned char **bytes) {
    (void)timeout_ms;
    struct stat status;
    if (!camera->started || fstat(fileno(camera->file), &status) != 0 || status.st_nlink == 0) {
        return fail("its stream ended");
    }
    long count = 0;
    const int64_t until_us = now_us();
    while (count + 2 <= WORDS && (camera->t_us < 0 || camera->t_us + camera->offset_us < until_us)) {
        uint32_t word = 0;
        if (fread(&word, sizeof word, 1, camera->file) != 1) {
            word = (uint32_t)TIME_HIGH << 28 | (uint32_t)((camera->t_us + TICK_US) / TICK_US & 0x0FFFFFFF);
        }
        if (passes(camera, word)) {
            camera->words[count++] = word;
        }
        const uint32_t edge = word >> 28 == TIME_HIGH ? tick(camera, word) : 0;
        if (edge) {
            camera->words[count++] = edge;
        }
    }
    if (count + 2 <= WORDS) {
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    *bytes = (const unsigned char *)camera->words;
    return count * (long)sizeof *camera->words;
}
