// The C interface between goldeye and OpenEB's hardware layer.
//
// No exception crosses it. A call that fails returns -1 or null, and goldeye_error() then says why.
// Returned text belongs to the calling thread, and lasts until that thread's next call.
// A camera may move between threads, but is used by one at a time.

#ifndef GOLDEYE_OPENEB_H
#define GOLDEYE_OPENEB_H

#ifdef __cplusplus
#define GOLDEYE_API extern "C" __attribute__((visibility("default")))
#else
#define GOLDEYE_API
#endif

// Grows with each change to this file, and with each change to the shim that goldeye relies on.
#define GOLDEYE_ABI 2

#define GOLDEYE_TRIGGER_MAIN 0
#define GOLDEYE_TRIGGER_AUX 1
#define GOLDEYE_TRIGGER_LOOPBACK 2

typedef struct goldeye_camera goldeye_camera;

/// The GOLDEYE_ABI that the library was built with.
GOLDEYE_API unsigned goldeye_abi(void);

/// The OpenEB that the library was built against, such as "4.6.2".
GOLDEYE_API const char *goldeye_version(void);

/// Why this thread's last failed call failed.
GOLDEYE_API const char *goldeye_error(void);

/// One line for each free camera: `integrator:plugin:serial`.
GOLDEYE_API const char *goldeye_list(void);

/// Opens the camera that goldeye_list() calls `name`, with its trigger inputs and rate control off.
GOLDEYE_API goldeye_camera *goldeye_open(const char *name);

/// Stops and frees the camera, also after a failure.
GOLDEYE_API void goldeye_close(goldeye_camera *camera);

/// Lines of `key value`: the camera's own RAW header with its `sensor_generation`, then
/// `usb_mbit_per_s` if that is known, `encoding`, `width` and `height`.
GOLDEYE_API const char *goldeye_describe(goldeye_camera *camera);

/// Lines of `name value`, read from the sensor. Empty if it has no biases.
GOLDEYE_API const char *goldeye_biases(goldeye_camera *camera);

/// Sets one bias. The sensor may round or clamp the value.
GOLDEYE_API int goldeye_set_bias(goldeye_camera *camera, const char *name, int value);

/// Turns off the pixels outside a rectangle. A width of 0 turns them all on.
GOLDEYE_API int goldeye_set_region(goldeye_camera *camera, int x, int y, int width, int height);

/// Turns on a GOLDEYE_TRIGGER input, and returns the id that its edges have in the stream.
GOLDEYE_API int goldeye_enable_trigger(goldeye_camera *camera, unsigned input);

/// Sends a square wave to the trigger output and the loopback input, until the camera is closed.
GOLDEYE_API int goldeye_send_pulses(goldeye_camera *camera, unsigned period_us);

/// Starts the stream.
GOLDEYE_API int goldeye_start(goldeye_camera *camera);

/// Waits for raw bytes, and returns how many there are at `*bytes`: 0 if none came in time, and -1
/// if the stream has ended, as after an unplug. They last until the next read or the close.
GOLDEYE_API long goldeye_read(goldeye_camera *camera, unsigned timeout_ms, const unsigned char **bytes);

#endif
