/* The native method of Scenes.java. It works for a while, then calls back into Java. */
#include <jni.h>

JNIEXPORT jlong JNICALL Java_Scenes_down(JNIEnv *env, jclass class, jlong x);

static __attribute__((noinline)) jlong spin_in_c(jlong x)
{
    for (volatile int i = 0; i < 20000; i++)
        x ^= i;
    return x;
}

JNIEXPORT jlong JNICALL Java_Scenes_down(JNIEnv *env, jclass class, jlong x)
{
    jmethodID up = (*env)->GetStaticMethodID(env, class, "up", "(J)J");

    return (*env)->CallStaticLongMethod(env, class, up, spin_in_c(x)) ^ 1;
}
