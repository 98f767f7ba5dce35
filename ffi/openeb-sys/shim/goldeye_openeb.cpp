// goldeye_openeb.h over OpenEB 3.1, 4.6 and 5.x. `goldeye camera build-shim` compiles this file.

#include "goldeye_openeb.h"

// Some of OpenEB's headers rely on these without including them.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <metavision/sdk/version.h>

#define OPENEB_3 (METAVISION_SDK_VERSION_MAJOR == 3 && METAVISION_SDK_VERSION_MINOR == 1)
#define OPENEB_4 (METAVISION_SDK_VERSION_MAJOR == 4 && METAVISION_SDK_VERSION_MINOR == 6)
#if !OPENEB_3 && !OPENEB_4 && METAVISION_SDK_VERSION_MAJOR != 5
#error "goldeye needs OpenEB 3.1, 4.6 or 5.x"
#endif

#include <metavision/hal/device/device.h>
#include <metavision/hal/device/device_discovery.h>
#include <metavision/hal/facilities/i_events_stream.h>
#include <metavision/hal/facilities/i_geometry.h>
#include <metavision/hal/facilities/i_hw_identification.h>
#include <metavision/hal/facilities/i_ll_biases.h>
#include <metavision/hal/facilities/i_roi.h>
#include <metavision/hal/facilities/i_trigger_in.h>
#include <metavision/hal/facilities/i_trigger_out.h>
#if OPENEB_3
#include <metavision/hal/facilities/i_device_control.h>
#include <metavision/hal/facilities/i_erc.h>
#include <metavision/hal/utils/device_roi.h>
#else
#include <metavision/hal/facilities/i_erc_module.h>
#endif

namespace mv = Metavision;

struct goldeye_camera {
    std::unique_ptr<mv::Device> device;
    // Keeps the bytes of the last read alive.
    mv::DataTransfer::BufferPtr buffer;
    bool started = false;
    bool pulsing = false;
};

namespace {

// OpenEB can wait for a buffer only without a time limit, so reads poll at this interval.
constexpr std::chrono::microseconds POLL_INTERVAL{200};

thread_local std::string last_error;
thread_local std::string last_text;

// OpenEB's list of plugins is a global without a lock.
std::mutex discovery;

void note_error(const char *text) noexcept {
    try {
        last_error = text;
    } catch (...) {
        last_error.clear();
    }
}

// Runs `call`, and gives `failure` in place of any exception.
template <typename Result, typename Call> Result guard(Result failure, Call call) noexcept {
    try {
        return call();
    } catch (const std::exception &error) {
        note_error(error.what());
    } catch (...) {
        note_error("OpenEB failed without a message");
    }
    return failure;
}

template <typename Call> int status_of(Call call) noexcept {
    return guard(-1, [&] {
        call();
        return 0;
    });
}

template <typename Call> const char *text_of(Call call) noexcept {
    return guard<const char *>(nullptr, [&] { return (last_text = call()).c_str(); });
}

void require(bool done, const char *otherwise) {
    if (!done) {
        throw std::runtime_error(otherwise);
    }
}

template <typename Facility> Facility &need(goldeye_camera *camera, const char *name) {
    auto *facility = camera->device->get_facility<Facility>();
    if (facility == nullptr) {
        throw std::runtime_error(std::string("this camera has no ") + name);
    }
    return *facility;
}

mv::I_EventsStream &stream_of(goldeye_camera *camera) {
    return need<mv::I_EventsStream>(camera, "event stream");
}

// Text from a camera must not add lines of its own.
std::string line(std::string text) {
    std::replace(text.begin(), text.end(), '\n', ' ');
    return text + '\n';
}

std::string encoding_of(const mv::I_HW_Identification &identity) {
#if OPENEB_3
    // Where a camera has two encodings, only its header says which is in use.
    const std::string format = identity.get_header().get_field("format");
    return format.empty() ? identity.get_available_raw_format().at(0) : format;
#else
    return identity.get_current_data_encoding_format();
#endif
}

// The generation tells how a sensor starts up. Only Prophesee's own plugins put it in their header.
std::string generation_line(const mv::I_HW_Identification &identity) {
    const auto sensor = identity.get_sensor_info();
    const std::string generation =
        std::to_string(sensor.major_version_) + '.' + std::to_string(sensor.minor_version_);
    return sensor.major_version_ > 0 ? line("sensor_generation " + generation) : "";
}

// OpenEB names this entry after the board, as in "FX3 Speed".
std::string link_line(const mv::I_HW_Identification &identity) {
    const std::string ending = " Speed";
    for (const auto &[key, value] : identity.get_system_info()) {
        if (key.size() > ending.size() && key.substr(key.size() - ending.size()) == ending) {
            return line("usb_mbit_per_s " + value);
        }
    }
    return "";
}

// OpenEB turns it on in some sensors, which then drop the events beyond a rate.
void stop_rate_control(goldeye_camera *camera) {
#if OPENEB_3
    auto *control = camera->device->get_facility<mv::I_Erc>();
#else
    auto *control = camera->device->get_facility<mv::I_ErcModule>();
#endif
    if (control != nullptr) {
        control->enable(false);
        require(!control->is_enabled(), "its event rate control cannot be turned off");
    }
}

long take_buffer(goldeye_camera *camera, mv::I_EventsStream &stream, const unsigned char **bytes) {
#if OPENEB_3
    static_cast<void>(camera);
    long size = 0;
    *bytes = stream.get_latest_raw_data(size);
    return size;
#else
    camera->buffer = stream.get_latest_raw_data();
    if (!camera->buffer) {
        return 0;
    }
#if OPENEB_4
    const auto &buffer = *camera->buffer;
#else
    const auto &buffer = camera->buffer;
#endif
    *bytes = buffer.data();
    return static_cast<long>(buffer.size());
#endif
}

} // namespace

unsigned goldeye_abi() {
    return GOLDEYE_ABI;
}

const char *goldeye_version() {
    return text_of([] {
        return std::to_string(METAVISION_SDK_VERSION_MAJOR) + '.' +
               std::to_string(METAVISION_SDK_VERSION_MINOR) + '.' +
               std::to_string(METAVISION_SDK_VERSION_PATCH);
    });
}

const char *goldeye_error() {
    return last_error.c_str();
}

const char *goldeye_list() {
    return text_of([] {
        const std::lock_guard<std::mutex> lock(discovery);
        std::string text;
        for (const auto &name : mv::DeviceDiscovery::list()) {
            text += line(name);
        }
        return text;
    });
}

goldeye_camera *goldeye_open(const char *name) {
    return guard<goldeye_camera *>(nullptr, [&] {
        const std::lock_guard<std::mutex> lock(discovery);
        auto device = mv::DeviceDiscovery::open(name);
        require(device != nullptr, "OpenEB gave no reason");
        std::unique_ptr<goldeye_camera, decltype(&goldeye_close)> camera(new goldeye_camera, goldeye_close);
        camera->device = std::move(device);
        stop_rate_control(camera.get());
        return camera.release();
    });
}

void goldeye_close(goldeye_camera *camera) {
    camera->buffer = {};
    bool answers = true;
    const auto attempt = [&](auto call) { answers = status_of(call) == 0 && answers; };
    if (camera->pulsing) {
        attempt([&] { need<mv::I_TriggerOut>(camera, "trigger output").disable(); });
    }
    if (camera->started) {
#if OPENEB_3
        attempt([&] { need<mv::I_DeviceControl>(camera, "device control").stop(); });
#endif
        attempt([&] { stream_of(camera).stop(); });
    }
    // This asks the board, and so also finds an unplug that came before the start.
    attempt([&] { need<mv::I_HW_Identification>(camera, "identification").get_serial(); });
    if (!answers) {
        // OpenEB's destructors talk to the device, and throw if it is gone or leave a thread unjoined.
        // Either would end the process, so leaking it is the only safe way out.
        static_cast<void>(camera->device.release()); // NOLINT(bugprone-unused-return-value)
    }
    delete camera;
}

const char *goldeye_describe(goldeye_camera *camera) {
    return text_of([&] {
        const auto &identity = need<mv::I_HW_Identification>(camera, "identification");
        const auto &geometry = need<mv::I_Geometry>(camera, "geometry");
        const auto header = identity.get_header();
        std::string text;
        for (const auto &[key, value] : header.get_header_map()) {
            text += line(std::string(key).append(" ").append(value));
        }
        if (header.get_field("sensor_generation").empty()) {
            status_of([&] { text += generation_line(identity); });
        }
        status_of([&] { text += link_line(identity); });
        return text + line("encoding " + encoding_of(identity)) +
               line("width " + std::to_string(geometry.get_width())) +
               line("height " + std::to_string(geometry.get_height()));
    });
}

const char *goldeye_biases(goldeye_camera *camera) {
    return text_of([&] {
        std::string text;
        if (auto *biases = camera->device->get_facility<mv::I_LL_Biases>()) {
            for (const auto &[name, value] : biases->get_all_biases()) {
                text += line(name + ' ' + std::to_string(value));
            }
        }
        return text;
    });
}

int goldeye_set_bias(goldeye_camera *camera, const char *name, int value) {
    return status_of([&] {
        require(need<mv::I_LL_Biases>(camera, "biases").set(name, value),
                "it is fixed, out of range, or too close to another bias");
    });
}

int goldeye_set_region(goldeye_camera *camera, int x, int y, int width, int height) {
    return status_of([&] {
        auto &region = need<mv::I_ROI>(camera, "hardware region");
#if OPENEB_3
        width > 0 ? region.set_ROI(mv::DeviceRoi(x, y, width, height), true) : region.enable(false);
#else
        require(width == 0 || region.set_window({x, y, width, height}), "the camera refused the rectangle");
        require(region.enable(width > 0), "the camera refused to switch its region");
#endif
    });
}

int goldeye_enable_trigger(goldeye_camera *camera, unsigned input) {
    return guard(-1, [&]() -> int {
        auto &inputs = need<mv::I_TriggerIn>(camera, "trigger input");
#if OPENEB_3
        // This version knows inputs only by their ids. An EVK2 has the second of each pair, and
        // only an EVK1 has an auxiliary input.
        const std::vector<std::vector<int>> ids{{0, 1}, {7}, {6, 3}};
        for (const int id : ids.at(input)) {
            if (inputs.enable(id)) {
                return id;
            }
        }
#else
        using Channel = mv::I_TriggerIn::Channel;
        const Channel channel = std::vector{Channel::Main, Channel::Aux, Channel::Loopback}.at(input);
        const auto ids = inputs.get_available_channels();
        if (ids.count(channel) != 0 && inputs.enable(channel)) {
            return ids.at(channel);
        }
#endif
        throw std::runtime_error("this camera has no such input");
    });
}

int goldeye_send_pulses(goldeye_camera *camera, unsigned period_us) {
    return status_of([&] {
        auto &output = need<mv::I_TriggerOut>(camera, "trigger output");
        output.set_period(period_us);
        output.set_duty_cycle(0.5);
        camera->pulsing = true;
        require(output.enable(), "the trigger output is in use for synchronisation");
    });
}

int goldeye_start(goldeye_camera *camera) {
    return status_of([&] {
        auto &stream = stream_of(camera);
        camera->started = true;
        stream.start();
#if OPENEB_3
        need<mv::I_DeviceControl>(camera, "device control").start();
#endif
    });
}

long goldeye_read(goldeye_camera *camera, unsigned timeout_ms, const unsigned char **bytes) {
    return guard(-1L, [&] {
        auto &stream = stream_of(camera);
        const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(timeout_ms);
        short ready = stream.poll_buffer();
        while (ready == 0 && std::chrono::steady_clock::now() < deadline) {
            std::this_thread::sleep_for(POLL_INTERVAL);
            ready = stream.poll_buffer();
        }
        require(ready >= 0, "its stream ended");
        return ready > 0 ? take_buffer(camera, stream, bytes) : 0L;
    });
}
