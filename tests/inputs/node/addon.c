/* A native add-on whose `visit` works for a while, then calls back the function that it is given.
 */
#include <stddef.h>

/* Node-API is stable across versions, so these few declarations spare the test Node's headers. */
typedef void *napi_env, *napi_value, *napi_callback_info;
int napi_get_cb_info(napi_env env, napi_callback_info info, size_t *count, napi_value *arguments,
                     napi_value *self, void **data);
int napi_call_function(napi_env env, napi_value self, napi_value function, size_t count,
                       const napi_value *arguments, napi_value *result);
int napi_create_function(napi_env env, const char *name, size_t length,
                         napi_value (*function)(napi_env, napi_callback_info), void *data,
                         napi_value *result);
int napi_set_named_property(napi_env env, napi_value object, const char *name, napi_value value);
napi_value napi_register_module_v1(napi_env env, napi_value exports);

static __attribute__((noinline)) void addon_work(void)
{
    for (volatile int i = 0; i < 100000; i++)
        continue;
}

static napi_value addon_visit(napi_env env, napi_callback_info info)
{
    napi_value function, self, result = NULL;
    size_t count = 1;

    addon_work();
    napi_get_cb_info(env, info, &count, &function, &self, NULL);
    napi_call_function(env, self, function, 0, NULL, &result);
    return result;
}

napi_value napi_register_module_v1(napi_env env, napi_value exports)
{
    napi_value visit;

    napi_create_function(env, "visit", 5, addon_visit, NULL, &visit);
    napi_set_named_property(env, exports, "visit", visit);
    return exports;
}
